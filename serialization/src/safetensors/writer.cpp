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

/// Copies the elements that `layout` picks from `storage` to the start of `staging`.
Result<void> stage(const detail::StorageRef& storage, const detail::Layout& layout,
                   const detail::StorageRef& staging) {
  if (storage->device() == cpu()) {
    detail::gather(storage->data(), layout, staging->data());
    return {};
  }
  auto target = detail::TensorAccess::make<TensorMut>(
      staging, BATON_TRY(detail::Layout::contiguous(layout.dtype(), layout.shape())));
  return detail::DeviceStorage::from(storage.get())
      ->copy(detail::TensorAccess::make<Tensor>(storage, layout), target,
             detail::Source::may_change);
}

/// Writes the elements that `layout` picks from `storage`, through `staging` if they are strided or
/// on a GPU.
Result<void> write_elements(format::ElementWriter& out, const detail::StorageRef& storage,
                            const detail::Layout& layout, const detail::StorageRef& staging) {
  if (layout.is_contiguous() && storage->device() == cpu()) {
    const std::byte* first = storage->data() + (layout.offset() * layout.element_size());
    return out.append({first, layout.nbytes()});
  }
  if (layout.nbytes() <= staging->size()) {
    BATON_TRY(stage(storage, layout, staging));
    return out.append({staging->data(), layout.nbytes()});
  }
  const std::int64_t rows = layout.shape().front();
  const std::uint64_t row_bytes = layout.nbytes() / rows;
  const auto batch = static_cast<std::int64_t>(staging->size() / row_bytes);
  for (std::int64_t row = 0; row < rows; row += std::max<std::int64_t>(batch, 1)) {
    const auto part =
        BATON_TRY(batch == 0 ? layout.select(0, row) : layout.slice(0, row, row + batch, 1));
    BATON_TRY(write_elements(out, storage, part, staging));
  }
  return {};
}

Error closed() { return {ErrorKind::closed, "the safetensors writer has already finished"}; }

}  // namespace

struct SafetensorsWriter::State {
  static Result<State> create(const std::string& path, std::vector<SafetensorsEntry> entries,
                              SafetensorsMetadata metadata) {
    auto header = BATON_TRY(format::plan_header(std::move(entries), std::move(metadata)));
    const std::string json = BATON_TRY(format::encode_header(header));
    const std::uint64_t length = json.size();
    const std::uint64_t data_start = format::kLengthBytes + length;

    auto pending = BATON_TRY(detail::PendingFile::create(path, data_start + header.offsets.back()));
    BATON_TRY(pending.file().write_at(0, std::as_bytes(std::span(&length, 1))));
    BATON_TRY(pending.file().write_at(format::kLengthBytes, std::as_bytes(std::span(json))));
    std::vector<bool> written(header.entries.size());
    return State{detail::in_quotes(path), std::move(pending), std::move(header), data_start,
                 std::move(written)};
  }

  Result<void> write(std::size_t index, const detail::TensorBase& tensor) {
    if (written[index]) return Error(ErrorKind::invalid_argument, "it has already been written");
    BATON_TRY(format::check_matches(header.entries[index], tensor));
    if (tensor.numel() != 0) {
      detail::StorageRef staging;
      if (!tensor.is_contiguous() || tensor.device() != cpu()) {
        staging = BATON_TRY(
            detail::heap_pool()->allocate(std::min(tensor.nbytes(), detail::kStagingBytes), cpu()));
      }
      format::ElementWriter out(pending.file(), data_start + header.offsets[index], tensor.dtype());
      BATON_TRY(write_elements(out, detail::TensorAccess::storage(tensor),
                               detail::TensorAccess::layout(tensor), staging));
    }
    written[index] = true;
    return {};
  }

  Result<void> check_complete() const {
    const auto missing = std::ranges::find(written, false);
    if (missing == written.end()) return {};
    return Error(ErrorKind::invalid_argument,
                 fmt::format("{}: {} of {} tensors have not been written, the first being {}",
                             label, std::count(missing, written.end(), false), written.size(),
                             detail::in_quotes(header.entries[missing - written.begin()].name)));
  }

  std::string label;
  detail::PendingFile pending;
  format::Header header;
  std::uint64_t data_start;
  std::vector<bool> written;
};

SafetensorsWriter::SafetensorsWriter(std::unique_ptr<State> state) noexcept
    : state_(std::move(state)) {}
SafetensorsWriter::SafetensorsWriter(SafetensorsWriter&& other) noexcept = default;
SafetensorsWriter& SafetensorsWriter::operator=(SafetensorsWriter&& other) noexcept = default;
SafetensorsWriter::~SafetensorsWriter() = default;

Result<SafetensorsWriter> SafetensorsWriter::create(const std::string& path,
                                                    std::vector<SafetensorsEntry> entries,
                                                    SafetensorsMetadata metadata) {
  auto state = State::create(path, std::move(entries), std::move(metadata));
  if (!state) return state.error().context(detail::in_quotes(path));
  return SafetensorsWriter(std::make_unique<State>(std::move(*state)));
}

Result<void> SafetensorsWriter::write(std::string_view name, const detail::TensorBase& tensor) {
  if (!state_) return closed();
  const auto index = format::find_entry(state_->header, name);
  if (!index) return index.error().context(state_->label);
  const auto done = state_->write(*index, tensor);
  if (!done) return done.error().context(format::tensor_label(name)).context(state_->label);
  return {};
}

Result<void> SafetensorsWriter::finish() {
  if (!state_) return closed();
  BATON_TRY(state_->check_complete());
  // After a failed flush the kernel may have dropped pages, so there is no second try.
  const auto state = std::move(state_);
  const auto done = state->pending.publish();
  if (!done) return done.error().context(state->label);
  return {};
}

Result<void> save_safetensors(const std::string& path, const Safetensors& contents) {
  std::vector<SafetensorsEntry> entries;
  entries.reserve(contents.tensors.size());
  for (const auto& [name, tensor] : contents.tensors) {
    entries.push_back({name, tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}});
  }
  format::sort_by_dtype(entries);
  auto writer = BATON_TRY(SafetensorsWriter::create(path, std::move(entries), contents.metadata));
  for (const auto& [name, tensor] : contents.tensors) BATON_TRY(writer.write(name, tensor));
  return writer.finish();
}

}  // namespace baton
