#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "baton/detail/file.hpp"
#include "baton/detail/text.hpp"
#include "baton/safetensors.hpp"
#include "serialization/src/safetensors/elements.hpp"
#include "serialization/src/safetensors/header.hpp"
#include "tensor/src/device_storage.hpp"

namespace baton {

namespace format = detail::safetensors;

namespace {

Error malformed(std::string cause) { return {ErrorKind::malformed, std::move(cause)}; }

Result<std::string> read_json(const detail::File& file, std::uint64_t file_bytes) {
  if (file_bytes < format::kLengthBytes) {
    return malformed(fmt::format(
        "the file is truncated: it has {} bytes, and the length of a header alone takes {}",
        file_bytes, format::kLengthBytes));
  }
  std::uint64_t length = 0;
  BATON_TRY(file.read_at(0, std::as_writable_bytes(std::span(&length, 1))));
  if (length > format::kMaxJsonBytes) {
    return malformed(fmt::format(
        "the header claims {} bytes, more than the limit of {}; is this a safetensors file?",
        length, format::kMaxJsonBytes));
  }
  if (length > file_bytes - format::kLengthBytes) {
    return malformed(fmt::format("the file is truncated in its header: {} of {} bytes are there",
                                 file_bytes - format::kLengthBytes, length));
  }
  std::string json(length, '\0');
  BATON_TRY(file.read_at(format::kLengthBytes, std::as_writable_bytes(std::span(json))));
  return json;
}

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
  static Result<State> open(const std::string& path) {
    State state{.label = detail::in_quotes(path)};
    state.file = BATON_TRY(detail::File::open_to_read(path));
    const std::uint64_t file_bytes = BATON_TRY(state.file.size());
    const std::string json = BATON_TRY(read_json(state.file, file_bytes));
    state.data_start = format::kLengthBytes + json.size();
    state.header = BATON_TRY(format::parse_header(json, file_bytes - state.data_start));
    return state;
  }

  Result<void> read(std::size_t index, TensorMut& tensor) const {
    BATON_TRY(format::check_matches(header.entries[index], tensor));
    const std::uint64_t position = data_start + header.offsets[index];
    if (tensor.device() == cpu()) {
      return format::read_elements(file, position, tensor.dtype(), BATON_TRY(tensor.bytes()));
    }
    if (tensor.is_contiguous()) return read_to_gpu(file, position, tensor);
    return Error(
        ErrorKind::invalid_argument,
        fmt::format("a tensor of strides {} is not contiguous", to_string(tensor.strides())));
  }

  std::string label;
  detail::File file;
  format::Header header;
  std::uint64_t data_start = 0;
};

SafetensorsReader::SafetensorsReader(std::shared_ptr<const State> state) noexcept
    : state_(std::move(state)) {}

Result<SafetensorsReader> SafetensorsReader::open(const std::string& path) {
  auto state = State::open(path);
  if (!state) return state.error().context(detail::in_quotes(path));
  return SafetensorsReader(std::make_shared<State>(std::move(*state)));
}

const std::vector<SafetensorsEntry>& SafetensorsReader::entries() const noexcept {
  return state_->header.entries;
}

const SafetensorsMetadata& SafetensorsReader::metadata() const noexcept {
  return state_->header.metadata;
}

Result<std::size_t> SafetensorsReader::find(std::string_view name) const {
  auto index = format::find_entry(state_->header, name);
  if (!index) return index.error().context(state_->label);
  return index;
}

Result<void> SafetensorsReader::read_into(std::size_t index, TensorMut& tensor) const {
  BATON_TRY(entry_at(index));
  const auto done = state_->read(index, tensor);
  if (!done) return in_entry(index, done.error());
  return {};
}

Result<const SafetensorsEntry*> SafetensorsReader::entry_at(std::size_t index) const {
  if (index < entries().size()) return &entries()[index];
  return Error(ErrorKind::invalid_argument, fmt::format("{}: there is no entry {} among its {}",
                                                        state_->label, index, entries().size()));
}

Result<TensorMut> SafetensorsReader::fill(std::size_t index, Result<TensorMut> tensor) const {
  if (!tensor) return in_entry(index, tensor.error());
  BATON_TRY(read_into(index, *tensor));
  return tensor;
}

Result<Safetensors> detail::read_entries(const SafetensorsReader& reader,
                                         const std::vector<Device>& /*places*/,
                                         std::uint64_t /*host_capacity*/,
                                         FunctionRef<Result<TensorMut>(std::size_t)> allocate) {
  Safetensors contents{.tensors = {}, .metadata = reader.metadata()};
  for (std::size_t index = 0; index < reader.entries().size(); ++index) {
    auto tensor = BATON_TRY(reader.fill(index, allocate(index)));
    contents.tensors.emplace(reader.entries()[index].name, std::move(tensor).freeze());
  }
  return contents;
}

Error SafetensorsReader::in_entry(std::size_t index, const Error& error) const {
  return error.context(format::tensor_label(entries()[index].name)).context(state_->label);
}

}  // namespace baton
