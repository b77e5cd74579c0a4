#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "baton/detail/function_ref.hpp"
#include "baton/result.hpp"
#include "baton/tensor.hpp"

namespace baton {

class SafetensorsReader;
struct Safetensors;

namespace detail {

/// What tensors can be allocated from, as they are from a `Node`.
template <class Source>
concept TensorSource = requires(Source& source, DType dtype, Shape shape) {
  { source.tensor(dtype, shape) } -> std::same_as<Result<TensorMut>>;
};

/// One that can allocate on any device.
template <class Source>
concept DeviceTensorSource = requires(Source& source, DType dtype, Shape shape, Device device) {
  { source.tensor(dtype, shape, device) } -> std::same_as<Result<TensorMut>>;
};

}  // namespace detail

/// Where tensors are to go, by name. The key "layers.1" is for that name and for those that start
/// with "layers.1.", and "" is for all. The longest key that fits is taken.
using DeviceMap = std::map<std::string, Device, std::less<>>;

namespace detail {

/// The device of `name`, or `not_found`.
Result<Device> find_device(const DeviceMap& devices, std::string_view name);

/// The most that the host's tensors from `source` can take together, or 0 if it does not say.
template <class Source>
std::uint64_t host_capacity_of(Source& source) {
  if constexpr (requires { source.stats().pool_bytes; }) return source.stats().pool_bytes;
  return 0;
}

/// All of `reader`, in the tensors that `allocate` gives, on this thread, for each index. Those are
/// on `places`, or if that is empty on the host.
Result<Safetensors> read_entries(const SafetensorsReader& reader, const std::vector<Device>& places,
                                 std::uint64_t host_capacity,
                                 FunctionRef<Result<TensorMut>(std::size_t)> allocate);

}  // namespace detail

/// What a safetensors file says about one tensor. An `F4` tensor whose last extent is even is
/// `f4_e2m1_x2` with half that extent, as PyTorch has it. Any other is `f4_e2m1`.
struct SafetensorsEntry {
  std::string name;
  DType dtype = DType::f32;
  std::vector<std::int64_t> shape;

  friend bool operator==(const SafetensorsEntry&, const SafetensorsEntry&) = default;
};

/// A file's `__metadata__`. Having none differs from having an empty one.
using SafetensorsMetadata = std::optional<std::map<std::string, std::string>>;

/// Reads a safetensors file, or the shards of a checkpoint, one tensor at a time. Copies share the
/// open files, and any number of threads may read at once.
class SafetensorsReader {
 public:
  /// `path` is a safetensors file, an index of shards (`*.json`), or a folder with one checkpoint.
  /// Checks each header against itself, the size of its file and the index. Fails with `not_found`,
  /// with `malformed` for what is damaged or past a limit, with `invalid_argument` for a folder of
  /// several checkpoints, or with `unsupported` for a pipe, socket or device.
  static Result<SafetensorsReader> open(const std::string& path);

  // Without a move, there is no moved-from state.
  SafetensorsReader(const SafetensorsReader&) = default;
  SafetensorsReader& operator=(const SafetensorsReader&) = default;
  ~SafetensorsReader() = default;

  /// In the order of their bytes, with shards in the order of their names.
  [[nodiscard]] const std::vector<SafetensorsEntry>& entries() const noexcept;
  /// Of shards, every key that has one value in all those that have it.
  [[nodiscard]] const SafetensorsMetadata& metadata() const noexcept;

  /// The index of the entry called `name`, or `not_found`.
  [[nodiscard]] Result<std::size_t> find(std::string_view name) const;

  /// Reads entry `index` straight into a new tensor from `source`, which is usually a `Node`. Fails
  /// as `source.tensor(dtype, shape)` and `read_into` do.
  template <detail::TensorSource Source>
  [[nodiscard]] Result<TensorMut> read(std::size_t index, Source&& source) const {
    const SafetensorsEntry& entry = *BATON_TRY(entry_at(index));
    return fill(index, std::forward<Source>(source).tensor(entry.dtype, Shape(entry.shape)));
  }

  /// The same on `device`. A GPU gets it through 4 MiB of host memory, on the current stream, and
  /// has it when this returns.
  template <detail::DeviceTensorSource Source>
  [[nodiscard]] Result<TensorMut> read(std::size_t index, Source&& source, Device device) const {
    const SafetensorsEntry& entry = *BATON_TRY(entry_at(index));
    return fill(index,
                std::forward<Source>(source).tensor(entry.dtype, Shape(entry.shape), device));
  }

  /// Fails with `invalid_argument` or `type_mismatch` unless there is such an entry and `tensor` is
  /// contiguous, with its dtype and shape. Fails with `malformed` if the file has shrunk since it
  /// was opened, and `tensor` is then partly overwritten.
  [[nodiscard]] Result<void> read_into(std::size_t index, TensorMut& tensor) const;

 private:
  struct State;
  friend Result<Safetensors> detail::read_entries(
      const SafetensorsReader& reader, const std::vector<Device>& places,
      std::uint64_t host_capacity, detail::FunctionRef<Result<TensorMut>(std::size_t)> allocate);

  explicit SafetensorsReader(std::shared_ptr<const State> state) noexcept;
  [[nodiscard]] Result<const SafetensorsEntry*> entry_at(std::size_t index) const;
  [[nodiscard]] Error in_entry(std::size_t index, const Error& error) const;
  [[nodiscard]] Result<TensorMut> fill(std::size_t index, Result<TensorMut> tensor) const;

  std::shared_ptr<const State> state_;
};

/// Writes a safetensors file one tensor at a time, from one thread at a time. Nothing changes at
/// the path until `finish` puts the whole file there: a writer that is dropped or killed first
/// leaves any earlier file as it was.
class SafetensorsWriter {
 public:
  /// The tensors will lie in the order of `entries`. If that would misalign one, wider elements go
  /// first. Fails with `invalid_argument` for a repeated name, text that is not UTF-8, a bad shape,
  /// elements that end in the middle of a byte or a header past a limit; with `unsupported` for
  /// `c128`, or a path to something other than a regular file; and with `exhausted` if the file
  /// would not fit the disk or `ulimit -f`.
  static Result<SafetensorsWriter> create(const std::string& path,
                                          std::vector<SafetensorsEntry> entries,
                                          SafetensorsMetadata metadata = {});

  SafetensorsWriter(SafetensorsWriter&& other) noexcept;
  SafetensorsWriter& operator=(SafetensorsWriter&& other) noexcept;
  ~SafetensorsWriter();

  /// Takes the entries in any order, as any kind of tensor on any device, with any strides. Fails
  /// with `not_found` for an unknown name, `type_mismatch` for another dtype or shape,
  /// `invalid_argument` if it has been written before, and `exhausted` if the disk is full. The
  /// writer stays usable.
  Result<void> write(std::string_view name, const AnyTensor& tensor);

  /// Flushes the file to the disk and gives it its name. Fails with `invalid_argument`, and can be
  /// called again, while an entry is unwritten. After any other outcome the writer is `closed`.
  Result<void> finish();

 private:
  struct State;

  explicit SafetensorsWriter(std::unique_ptr<State> state) noexcept;

  std::unique_ptr<State> state_;
};

/// All that is in a safetensors file.
struct Safetensors {
  std::map<std::string, Tensor> tensors;
  SafetensorsMetadata metadata;
};

/// Reads a whole file, or all the shards of an index or a folder, into tensors from `source`. Fails
/// as `SafetensorsReader` does, and at once with `exhausted` if they are more than a node's pool.
template <detail::TensorSource Source>
Result<Safetensors> load_safetensors(const std::string& path, Source&& source) {
  const auto reader = BATON_TRY(SafetensorsReader::open(path));
  auto&& allocator = std::forward<Source>(source);
  return detail::read_entries(reader, {}, detail::host_capacity_of(allocator),
                              [&](std::size_t index) {
                                const SafetensorsEntry& entry = reader.entries()[index];
                                return allocator.tensor(entry.dtype, Shape(entry.shape));
                              });
}

/// The same with each tensor on the device that `devices` has for it. Fails with `not_found`,
/// before any is read, if it has none for one, and with `unsupported` for a device that does not
/// exist.
template <detail::DeviceTensorSource Source>
Result<Safetensors> load_safetensors(const std::string& path, Source&& source,
                                     const DeviceMap& devices) {
  const auto reader = BATON_TRY(SafetensorsReader::open(path));
  auto&& allocator = std::forward<Source>(source);
  std::vector<Device> places;
  for (const SafetensorsEntry& entry : reader.entries()) {
    places.push_back(BATON_TRY(detail::find_device(devices, entry.name)));
  }
  return detail::read_entries(
      reader, places, detail::host_capacity_of(allocator), [&](std::size_t index) {
        const SafetensorsEntry& entry = reader.entries()[index];
        return allocator.tensor(entry.dtype, Shape(entry.shape), places[index]);
      });
}

/// The same with every tensor on `device`.
template <detail::DeviceTensorSource Source>
Result<Safetensors> load_safetensors(const std::string& path, Source&& source, Device device) {
  return load_safetensors(path, std::forward<Source>(source), DeviceMap{{"", device}});
}

/// Writes a whole file, or nothing, in the order that the safetensors package does: by dtype and
/// then by name. Fails as `SafetensorsWriter` does.
Result<void> save_safetensors(const std::string& path, const Safetensors& contents);

}  // namespace baton
