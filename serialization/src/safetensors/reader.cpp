#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "baton/detail/file.hpp"
#include "baton/detail/text.hpp"
#include "baton/safetensors.hpp"
#include "serialization/src/safetensors/checkpoint.hpp"
#include "serialization/src/safetensors/elements.hpp"
#include "serialization/src/safetensors/parallel_read.hpp"
#include "tensor/src/device_storage.hpp"

namespace baton {

namespace format = detail::safetensors;

namespace {

/// Fills `tensor`, which is contiguous and on a GPU.
Result<void> read_to_gpu(const detail::File& file, std::uint64_t position,
                         const TensorMut& tensor) {
  using detail::TensorAccess;
  const detail::StorageRef& storage = TensorAccess::storage(tensor);
  const auto count = static_cast<std::int64_t>(detail::kStagingBytes / size_of(tensor.dtype()));
  const auto flat = BATON_TRY(TensorAccess::layout(tensor).reshape({tensor.numel()}));
  const auto staging =
      BATON_TRY(TensorMut::on_heap(tensor.dtype(), {std::min(count, tensor.numel())})).share();
  for (std::int64_t start = 0; start < tensor.numel(); start += count) {
    auto target =
        TensorAccess::make<TensorMut>(storage, BATON_TRY(flat.slice(0, start, start + count, 1)));
    const auto piece = BATON_TRY(staging.slice(0, 0, target.numel()));
    BATON_TRY(format::read_elements(file, position, tensor.dtype(), BATON_TRY(piece.bytes())));
    position += format::bytes_in_file(tensor.dtype(), piece.nbytes());
    BATON_TRY(detail::DeviceStorage::from(storage.get())
                  ->copy(piece, target, detail::Source::may_change));
  }
  return {};
}

Result<void> read_entry(const format::Checkpoint& checkpoint, std::size_t index,
                        TensorMut& tensor) {
  BATON_TRY(format::check_matches(checkpoint.header().entries[index], tensor));
  const auto [file, position] = checkpoint.place_of(index);
  if (tensor.device() == cpu()) {
    return format::read_elements(file, position, tensor.dtype(), BATON_TRY(tensor.bytes()));
  }
  if (tensor.is_contiguous()) return read_to_gpu(file, position, tensor);
  return Error(ErrorKind::invalid_argument, fmt::format("a tensor of strides {} is not contiguous",
                                                        to_string(tensor.strides())));
}

/// An allocation would wait for good for room that the earlier ones have taken.
Result<void> check_fits_pool(const std::vector<SafetensorsEntry>& entries,
                             const std::vector<Device>& places, std::uint64_t capacity) {
  const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  std::uint64_t total = 0;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    if (!places.empty() && places[index] != cpu()) continue;
    const auto bytes =
        BATON_TRY(detail::Layout::contiguous(entries[index].dtype, entries[index].shape)).nbytes();
    const std::uint64_t padding = std::min(bytes + detail::Pool::kAlignment, 2 * page);  // At most.
    if (__builtin_add_overflow(total, bytes + padding, &total)) total = UINT64_MAX;
  }
  if (capacity == 0 || total <= capacity) return {};
  return Error(ErrorKind::exhausted,
               fmt::format("its tensors need a pool of {} ({} bytes), and the node's has {}: raise "
                           "pool_bytes in the node's options",
                           detail::format_bytes(total), total, detail::format_bytes(capacity)));
}

Result<format::Destination> destination_in(TensorMut& tensor, const SafetensorsEntry& entry,
                                           std::size_t index) {
  BATON_TRY(format::check_matches(entry, tensor));
  const detail::StorageRef& storage = detail::TensorAccess::storage(tensor);
  return format::Destination{index, BATON_TRY(tensor.bytes()), storage && storage->is_block()};
}

}  // namespace

Result<Device> detail::find_device(const DeviceMap& devices, std::string_view name) {
  for (std::string_view key = name;;) {
    if (const auto found = devices.find(key); found != devices.end()) return found->second;
    if (key.empty()) break;
    const std::size_t dot = key.rfind('.');
    key = key.substr(0, dot == std::string_view::npos ? 0 : dot);
  }
  return Error(
      ErrorKind::not_found,
      fmt::format("the device map has no key for tensor {}; the key \"\" is for all the rest",
                  in_quotes(name)));
}

struct SafetensorsReader::State {
  format::Checkpoint checkpoint;
};

SafetensorsReader::SafetensorsReader(std::shared_ptr<const State> state) noexcept
    : state_(std::move(state)) {}

Result<SafetensorsReader> SafetensorsReader::open(const std::string& path) {
  State state{BATON_TRY(format::Checkpoint::open(path))};
  return SafetensorsReader(std::make_shared<State>(std::move(state)));
}

const std::vector<SafetensorsEntry>& SafetensorsReader::entries() const noexcept {
  return state_->checkpoint.header().entries;
}

const SafetensorsMetadata& SafetensorsReader::metadata() const noexcept {
  return state_->checkpoint.header().metadata;
}

Result<std::size_t> SafetensorsReader::find(std::string_view name) const {
  auto index = format::find_entry(state_->checkpoint.header(), name);
  if (!index) return index.error().context(state_->checkpoint.label());
  return index;
}

Result<void> SafetensorsReader::read_into(std::size_t index, TensorMut& tensor) const {
  BATON_TRY(entry_at(index));
  const auto done = read_entry(state_->checkpoint, index, tensor);
  if (!done) return in_entry(index, done.error());
  return {};
}

Result<const SafetensorsEntry*> SafetensorsReader::entry_at(std::size_t index) const {
  if (index < entries().size()) return &entries()[index];
  return Error(ErrorKind::invalid_argument,
               fmt::format("{}: there is no entry {} among its {}", state_->checkpoint.label(),
                           index, entries().size()));
}

Result<TensorMut> SafetensorsReader::fill(std::size_t index, Result<TensorMut> tensor) const {
  if (!tensor) return in_entry(index, tensor.error());
  BATON_TRY(read_into(index, *tensor));
  return tensor;
}

Error SafetensorsReader::in_entry(std::size_t index, const Error& error) const {
  return state_->checkpoint.in_entry(index, error);
}

Result<Safetensors> detail::read_entries(const SafetensorsReader& reader,
                                         const std::vector<Device>& places,
                                         std::uint64_t host_capacity,
                                         FunctionRef<Result<TensorMut>(std::size_t)> allocate) {
  const format::Checkpoint& checkpoint = reader.state_->checkpoint;
  const auto& entries = reader.entries();
  const auto fits = check_fits_pool(entries, places, host_capacity);
  if (!fits) return fits.error().context(checkpoint.label());

  std::vector<TensorMut> tensors;
  std::vector<format::Destination> on_host;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    auto tensor = allocate(index);
    if (tensor && tensor->device() == cpu()) {
      const auto destination = destination_in(*tensor, entries[index], index);
      if (!destination) return reader.in_entry(index, destination.error());
      on_host.push_back(*destination);
      tensors.push_back(*std::move(tensor));
    } else {
      tensors.push_back(BATON_TRY(reader.fill(index, std::move(tensor))));
    }
  }
  BATON_TRY(format::read_in_parallel(checkpoint, on_host));

  Safetensors contents{.tensors = {}, .metadata = reader.metadata()};
  for (std::size_t index = 0; index < entries.size(); ++index) {
    contents.tensors.emplace(entries[index].name, std::move(tensors[index]).freeze());
  }
  return contents;
}

}  // namespace baton
