#include "baton/detail/tensor_codecs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "serialization/src/compact_forms.hpp"
#include "serialization/src/wire_access.hpp"
#include "tensor/src/device_storage.hpp"

namespace baton::detail {
namespace {

/// Up to this many storages a search is faster than a hash table, and allocates nothing.
constexpr std::size_t kSearchedStorages = 16;

[[gnu::noinline]] std::size_t look_up(OutTable& table, const Storage* storage) {
  const auto& entries = table.storages;
  auto& indices = table.storage_indices;
  if (!indices) indices = std::make_unique<OutTable::StorageIndices>();
  for (auto index = indices->size(); index < entries.size(); ++index) {
    indices->emplace(entries[index].storage, index);
  }
  const auto found = indices->find(storage);
  return found == indices->end() ? entries.size() : found->second;
}

/// The index of `storage` in the table, or the table's size if it is not there yet.
std::size_t index_of(OutTable& table, const Storage* storage) {
  const auto& entries = table.storages;
  if (entries.size() > kSearchedStorages) return look_up(table, storage);
  std::size_t index = 0;
  while (index < entries.size() && entries[index].storage != storage) ++index;
  return index;
}

[[gnu::cold, gnu::noinline]] void fail_as_too_many(const Writer& writer) {
  writer.fail({ErrorKind::invalid_argument,
               fmt::format("the message holds tensors of more than {} storages: split it, or send "
                           "views of fewer, larger tensors",
                           kMaxStorages)});
}

constexpr std::size_t dims_bytes(std::size_t rank, bool has_strides) {
  return (has_strides ? (2 * rank) + 1 : rank) * sizeof(std::int64_t);
}

Result<Layout> read_layout(const Reader& reader, const Storage* storage) {
  const Cell& cell = WireAccess::cell(reader);
  const std::size_t rank = cell.rank;
  const bool has_strides = cell.extra() != 0;
  const auto* const dims =
      reinterpret_cast<const std::int64_t*>(find_contents(reader, dims_bytes(rank, has_strides)));
  if (dims == nullptr) return missing_contents(reader);

  const std::uint64_t bytes = storage != nullptr ? storage->size() : 0;
  const auto dtype = static_cast<DType>(cell.type);
  const Shape shape = std::span(dims, rank);
  if (!has_strides) {
    auto packed = Layout::contiguous(dtype, shape);
    if (packed.is_err() || packed->nbytes() <= bytes) return packed;
    return Layout::strided(dtype, shape, packed->strides(), 0, bytes);  // It says what is wrong.
  }
  return Layout::strided(dtype, shape, std::span(dims + rank, rank), dims[2 * rank], bytes);
}

[[gnu::cold, gnu::noinline]] Error wrong_rights(const Reader& reader, Rights wanted, Rights sent) {
  if (sent > Rights::shared) {
    return reader.error(ErrorKind::malformed,
                        fmt::format("{} is no tensor's access", static_cast<int>(sent)));
  }
  return reader.error(
      ErrorKind::type_mismatch,
      fmt::format("expected a {}, found a {}", tensor_kind_name(wanted), tensor_kind_name(sent)));
}

[[gnu::cold, gnu::noinline]] Error no_such_storage(const Reader& reader, std::size_t index) {
  return reader.error(ErrorKind::malformed,
                      fmt::format("names storage {}, but the message has {}", index,
                                  WireAccess::table(reader).storages.size()));
}

/// The storage that the tensor names, or null if it names none.
Result<Storage*> find_storage(const Reader& reader) {
  const auto& storages = WireAccess::table(reader).storages;
  const std::size_t index = WireAccess::cell(reader).size;
  if (index < storages.size() && storages[index]) [[likely]] {
    return storages[index].get();
  }
  if (index == Cell::kNoStorage) return nullptr;
  return no_such_storage(reader, index);
}

template <class Kind>
[[gnu::noinline]] Result<Kind> copy_to_heap(const Reader& reader) {
  const InlineTensor tensor = BATON_TRY(read_inline_tensor(reader));
  StorageRef storage = BATON_TRY(heap_pool()->allocate(tensor.elements.size(), cpu()));
  std::memcpy(storage->data(), tensor.elements.data(), tensor.elements.size());
  return TensorAccess::make<Kind>(std::move(storage),
                                  BATON_TRY(Layout::contiguous(tensor.dtype, tensor.shape)));
}

/// Any tensor, wherever its elements lie.
template <class Kind>
[[gnu::noinline]] Result<Kind> read_view(const Reader& reader, Storage* storage) {
  auto layout = read_layout(reader, storage);
  if (layout.is_err()) return reader.error(ErrorKind::malformed, layout.error().message());
  if (storage == nullptr) return TensorAccess::make<Kind>({}, std::move(*layout));

  if (std::same_as<Kind, TensorMut> && layout->may_overlap()) {
    return reader.error(ErrorKind::type_mismatch, "cannot be a TensorMut: its elements overlap");
  }
  if (auto* on_device = DeviceStorage::from(storage)) [[unlikely]] {
    const auto opened = on_device->open();
    if (opened.is_err()) return reader.error(opened.error().kind(), opened.error().message());
    storage = *opened;
  }
  return TensorAccess::make<Kind>(StorageRef(*storage), std::move(*layout));
}

/// One that begins at the start of a storage on the host, and so needs no check but of its size.
template <class Kind>
Result<Kind> read_row_major(const Reader& reader, Storage& storage) {
  const Cell& cell = WireAccess::cell(reader);
  const auto* const dims =
      reinterpret_cast<const std::int64_t*>(find_contents(reader, dims_bytes(cell.rank, false)));
  if (dims == nullptr) return missing_contents(reader);
  return [&] {
    auto tensor = TensorAccess::make_contiguous<Kind>(
        static_cast<DType>(cell.type), std::span(dims, cell.rank),
        [&](const Layout& /*layout*/) -> Result<StorageRef> { return StorageRef(storage); });
    if (tensor.is_err() || tensor->nbytes() > storage.size()) [[unlikely]] {
      tensor = read_view<Kind>(reader, &storage);  // It says what is wrong.
    }
    return tensor;
  }();
}

}  // namespace

bool is_row_major(const Layout& layout) {
  if (!layout.is_contiguous() || layout.numel() == 0) return layout.is_contiguous();
  std::int64_t packed = 1;
  for (std::size_t dim = layout.rank(); dim-- > 0; packed *= layout.shape()[dim]) {
    if (layout.strides()[dim] != packed) return false;
  }
  return true;
}

void write_tensor(const Writer& writer, Storage* storage, const Layout& layout, Rights rights) {
  OutTable& table = writer.table();
  if (table.error) return;
  std::size_t index = Cell::kNoStorage;
  if (storage != nullptr) {
    index = index_of(table, storage);
    if (index == kMaxStorages) [[unlikely]] {
      fail_as_too_many(writer);
      return;
    }
    if (index == table.storages.size()) table.storages.push_back({storage, false});
    if (rights == Rights::shared) table.storages[index].shared = true;
  }

  const std::size_t rank = layout.rank();
  const bool has_strides = layout.offset() != 0 || !is_row_major(layout);
  const Cell cell{.kind = WireKind::tensor,
                  .type = static_cast<std::uint8_t>(layout.dtype()),
                  .rights = rights,
                  .rank = static_cast<std::uint8_t>(rank),
                  .size = static_cast<std::uint32_t>(index)};
  auto* const dims = reinterpret_cast<std::int64_t*>(
      add_contents(writer, cell, dims_bytes(rank, has_strides), has_strides ? 1 : 0));
  if (dims == nullptr) return;
  for (std::size_t dim = 0; dim < rank; ++dim) dims[dim] = layout.shape()[dim];
  if (!has_strides) return;
  std::ranges::copy(layout.strides(), dims + rank);
  dims[2 * rank] = layout.offset();
}

std::string_view tensor_kind_name(Rights rights) noexcept {
  if (rights == Rights::frozen) return "Tensor";
  return rights == Rights::unique ? "TensorMut" : "SharedTensor";
}

template <class Kind, Rights kRights>
[[gnu::flatten]] void TensorCodec<Kind, kRights>::write(const Writer& writer, const Kind& tensor) {
  write_tensor(writer, TensorAccess::storage(tensor).get(), TensorAccess::layout(tensor), kRights);
}

template <class Kind, Rights kRights>
[[gnu::flatten]] Result<Kind> TensorCodec<Kind, kRights>::read(const Reader& reader) {
  if (reader.kind() != WireKind::tensor) {
    const auto inner = under_label(reader);
    return inner ? read(*inner) : reader.mismatch("a tensor");
  }
  const Rights sent = rights_of(reader);
  if (sent != kRights && sent != Rights::unique) return wrong_rights(reader, kRights, sent);

  if (is_inline_tensor(reader)) return copy_to_heap<Kind>(reader);
  Storage* const storage = BATON_TRY(find_storage(reader));
  const Cell& cell = WireAccess::cell(reader);
  if (cell.extra() != 0 || storage == nullptr || storage->is_device_storage()) {
    return read_view<Kind>(reader, storage);
  }
  return read_row_major<Kind>(reader, *storage);
}

template struct TensorCodec<Tensor, Rights::frozen>;
template struct TensorCodec<TensorMut, Rights::unique>;
template struct TensorCodec<SharedTensor, Rights::shared>;

Result<void> copy_tensor(const Writer& writer, const Reader& source) {
  const Rights rights = rights_of(source);
  if (rights > Rights::shared) return wrong_rights(source, rights, rights);
  if (is_inline_tensor(source)) {
    write_inline_tensor(writer, BATON_TRY(read_inline_tensor(source)), rights);
    return {};
  }
  Storage* const storage = BATON_TRY(find_storage(source));
  const auto layout = read_layout(source, storage);
  if (layout.is_err()) return source.error(ErrorKind::malformed, layout.error().message());
  write_tensor(writer, storage, *layout, rights);
  return {};
}

}  // namespace baton::detail
