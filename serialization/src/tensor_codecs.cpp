#include "baton/detail/tensor_codecs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "serialization/src/wire_access.hpp"
#include "tensor/src/device_storage.hpp"

namespace baton::detail {
namespace {

using TensorReader = schema::Value::Tensor::Reader;

/// Up to this many storages a search is faster than a hash table, and allocates nothing.
constexpr std::size_t kSearchedStorages = 16;

/// The index of `storage` in the table, or the table's size if it is not there yet.
std::size_t index_of(OutTable& table, const Storage* storage) {
  const auto& entries = table.storages;
  if (entries.size() <= kSearchedStorages) [[likely]] {
    std::size_t index = 0;
    while (index < entries.size() && entries[index].storage != storage) ++index;
    return index;
  }
  auto& indices = table.storage_indices;
  if (!indices) indices = std::make_unique<OutTable::StorageIndices>();
  for (auto index = indices->size(); index < entries.size(); ++index) {
    indices->emplace(entries[index].storage, index);
  }
  const auto found = indices->find(storage);
  return found == indices->end() ? entries.size() : found->second;
}

[[gnu::cold]] void fail_as_too_many(const Writer& writer) {
  writer.fail({ErrorKind::invalid_argument,
               fmt::format("the message holds tensors of more than {} storages: split it, or send "
                           "views of fewer, larger tensors",
                           kMaxStorages)});
}

void write_dims(capnp::List<std::int64_t>::Builder list, Shape dims) {
  for (unsigned dim = 0; dim < dims.size(); ++dim) list.set(dim, dims[dim]);
}

/// Whether the strides follow from the shape. A contiguous layout may have any stride where the
/// extent is 1, by which PyTorch tells its memory formats apart.
bool is_row_major(const Layout& layout) {
  if (!layout.is_contiguous() || layout.numel() == 0) return layout.is_contiguous();
  std::int64_t packed = 1;
  for (std::size_t dim = layout.rank(); dim-- > 0; packed *= layout.shape()[dim]) {
    if (layout.strides()[dim] != packed) return false;
  }
  return true;
}

void write_tensor(const Writer& writer, Storage* storage, const Layout& layout, Rights rights) {
  OutTable& table = WireAccess::table(writer);
  const auto rank = static_cast<unsigned>(layout.rank());
  if (table.error || !charge(table, rank, sizeof(std::int64_t))) return;
  const bool has_strides = !is_row_major(layout);
  if (has_strides && !charge(table, rank, sizeof(std::int64_t))) return;

  std::size_t index = schema::NO_STORAGE;
  if (storage != nullptr) {
    index = index_of(table, storage);
    if (index == kMaxStorages) [[unlikely]] {
      fail_as_too_many(writer);
      return;
    }
    if (index == table.storages.size()) table.storages.push_back({storage, false});
    if (rights == Rights::shared) table.storages[index].shared = true;
  }

  auto tensor = WireAccess::value_as(writer, schema::Value::TENSOR).getTensor();
  tensor.setStorage(static_cast<std::uint32_t>(index));
  tensor.setDtype(static_cast<std::uint8_t>(layout.dtype()));
  tensor.setAccess(static_cast<std::uint8_t>(rights));
  tensor.setOffset(layout.offset());
  write_dims(tensor.initShape(rank), layout.shape());
  if (has_strides) write_dims(tensor.initStrides(rank), layout.strides());
}

/// Has room for one too many, which `Layout` then refuses.
using Dims = std::array<std::int64_t, kMaxRank + 1>;

Shape read_dims(capnp::List<std::int64_t>::Reader list, Dims& dims) {
  const std::size_t rank = std::min<std::size_t>(list.size(), dims.size());
  for (unsigned dim = 0; dim < rank; ++dim) dims[dim] = list[dim];
  return std::span(dims.data(), rank);
}

Result<Layout> read_layout(const TensorReader& tensor, const Storage* storage) {
  const std::uint64_t bytes = storage != nullptr ? storage->size() : 0;
  const auto dtype = static_cast<DType>(tensor.getDtype());
  Dims extents;
  const Shape shape = read_dims(tensor.getShape(), extents);
  auto layout = Layout::contiguous(dtype, shape);
  if (layout.is_err()) return layout;
  if (tensor.hasStrides()) {
    Dims strides;
    layout = Layout::strided(dtype, shape, read_dims(tensor.getStrides(), strides),
                             tensor.getOffset(), bytes);
  } else if (tensor.getOffset() != 0 || layout->nbytes() > bytes) {
    layout = Layout::strided(dtype, shape, layout->strides(), tensor.getOffset(), bytes);
  }
  return layout;
}

[[gnu::cold]] Error wrong_rights(const Reader& reader, Rights wanted, Rights sent) {
  if (sent > Rights::shared) {
    return reader.error(ErrorKind::malformed,
                        fmt::format("{} is no tensor's access", static_cast<int>(sent)));
  }
  return reader.error(
      ErrorKind::type_mismatch,
      fmt::format("expected a {}, found a {}", tensor_kind_name(wanted), tensor_kind_name(sent)));
}

[[gnu::cold]] Error no_such_storage(const Reader& reader, std::size_t index) {
  return reader.error(ErrorKind::malformed,
                      fmt::format("names storage {}, but the message has {}", index,
                                  WireAccess::table(reader).storages.size()));
}

/// The storage that `tensor` names, or null if it names none.
Result<Storage*> find_storage(const Reader& reader, const TensorReader& tensor) {
  const auto& storages = WireAccess::table(reader).storages;
  const std::size_t index = tensor.getStorage();
  if (index < storages.size() && storages[index]) [[likely]] {
    return storages[index].get();
  }
  if (index == schema::NO_STORAGE) return nullptr;
  return no_such_storage(reader, index);
}

}  // namespace

std::string_view tensor_kind_name(Rights rights) noexcept {
  if (rights == Rights::frozen) return "Tensor";
  return rights == Rights::unique ? "TensorMut" : "SharedTensor";
}

template <class Kind, Rights kRights>
void TensorCodec<Kind, kRights>::write(const Writer& writer, const Kind& tensor) {
  write_tensor(writer, TensorAccess::storage(tensor).get(), TensorAccess::layout(tensor), kRights);
}

template <class Kind, Rights kRights>
Result<Kind> TensorCodec<Kind, kRights>::read(const Reader& reader) {
  const auto& value = WireAccess::value(reader);
  if (!value.isTensor()) {
    const auto inner = under_label(reader);
    return inner ? read(*inner) : reader.mismatch("a tensor");
  }
  const auto tensor = value.getTensor();
  const auto sent = static_cast<Rights>(tensor.getAccess());
  if (sent != kRights && sent != Rights::unique) return wrong_rights(reader, kRights, sent);

  Storage* storage = BATON_TRY(find_storage(reader, tensor));
  auto layout = read_layout(tensor, storage);
  if (layout.is_err()) return reader.error(ErrorKind::malformed, layout.error().message());
  if (storage == nullptr) return TensorAccess::make<Kind>({}, std::move(*layout));

  if (kUnique && layout->may_overlap()) {
    return reader.error(ErrorKind::type_mismatch, "cannot be a TensorMut: its elements overlap");
  }
  if (auto* on_device = DeviceStorage::from(storage)) [[unlikely]] {
    const auto opened = on_device->open();
    if (opened.is_err()) return reader.error(opened.error().kind(), opened.error().message());
    storage = *opened;
  }
  return TensorAccess::make<Kind>(StorageRef(*storage), std::move(*layout));
}

template struct TensorCodec<Tensor, Rights::frozen>;
template struct TensorCodec<TensorMut, Rights::unique>;
template struct TensorCodec<SharedTensor, Rights::shared>;

Rights rights_of(const Reader& reader) {
  return static_cast<Rights>(WireAccess::value(reader).getTensor().getAccess());
}

Result<void> copy_tensor(const Writer& writer, const Reader& source) {
  const auto tensor = WireAccess::value(source).getTensor();
  const Rights rights = rights_of(source);
  if (rights > Rights::shared) return wrong_rights(source, rights, rights);
  Storage* const storage = BATON_TRY(find_storage(source, tensor));
  const auto layout = read_layout(tensor, storage);
  if (layout.is_err()) return source.error(ErrorKind::malformed, layout.error().message());
  write_tensor(writer, storage, *layout, rights);
  return {};
}

}  // namespace baton::detail
