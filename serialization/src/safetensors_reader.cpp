#include <fmt/core.h>

#include <span>

#include "baton/detail/text.hpp"
#include "baton/safetensors.hpp"
#include "serialization/src/safetensors_file.hpp"
#include "serialization/src/safetensors_header.hpp"

namespace baton {

namespace format = detail::safetensors;

namespace {

Error malformed(std::string cause) { return {ErrorKind::malformed, std::move(cause)}; }

Result<std::string> read_json(const format::File& file, std::uint64_t file_bytes) {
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

}  // namespace

struct SafetensorsReader::State {
  static Result<State> open(const std::string& path) {
    State state{.label = detail::quoted(path)};
    state.file = BATON_TRY(format::File::open_to_read(path));
    const std::uint64_t file_bytes = BATON_TRY(state.file.size());
    const std::string json = BATON_TRY(read_json(state.file, file_bytes));
    state.data_start = format::kLengthBytes + json.size();
    state.header = BATON_TRY(format::parse_header(json, file_bytes - state.data_start));
    return state;
  }

  Result<void> read(std::size_t index, TensorMut& tensor) const {
    BATON_TRY(format::check_matches(header.entries[index], tensor));
    return file.read_at(data_start + header.offsets[index], BATON_TRY(tensor.bytes()));
  }

  std::string label;
  format::File file;
  format::Header header;
  std::uint64_t data_start = 0;
};

SafetensorsReader::SafetensorsReader(std::shared_ptr<const State> state) noexcept
    : state_(std::move(state)) {}

Result<SafetensorsReader> SafetensorsReader::open(const std::string& path) {
  auto state = State::open(path);
  if (!state) return state.error().context(detail::quoted(path));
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

Error SafetensorsReader::in_entry(std::size_t index, const Error& error) const {
  return error.context(format::tensor_label(entries()[index].name)).context(state_->label);
}

}  // namespace baton
