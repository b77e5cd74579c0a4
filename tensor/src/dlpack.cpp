#include "baton/dlpack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

#include "baton/detail/small_vector.hpp"
#include "tensor/src/dlpack_abi.hpp"
#include "tensor/src/foreign.hpp"

namespace baton::detail {
namespace {

using dlpack::fields;

struct TypeCode {
  DType dtype;
  std::uint8_t code;
  std::uint8_t lanes = 1;

  [[nodiscard]] DLDataType type() const {
    return {.code = code,
            .bits = static_cast<std::uint8_t>(8 * size_of(dtype) / lanes),
            .lanes = lanes};
  }
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {DType::boolean, dlpack::kBool},
    {DType::i8, kDLInt},
    {DType::i16, kDLInt},
    {DType::i32, kDLInt},
    {DType::i64, kDLInt},
    {DType::u8, kDLUInt},
    {DType::u16, kDLUInt},
    {DType::u32, kDLUInt},
    {DType::u64, kDLUInt},
    {DType::f8_e4m3, dlpack::kFloat8E4M3},
    {DType::f8_e5m2, dlpack::kFloat8E5M2},
    {DType::f16, kDLFloat},
    {DType::bf16, kDLBfloat},
    {DType::f32, kDLFloat},
    {DType::f64, kDLFloat},
    {DType::c64, kDLComplex},
    {DType::c128, kDLComplex},
    {DType::f8_e4m3_fnuz, dlpack::kFloat8E4M3Fnuz},
    {DType::f8_e5m2_fnuz, dlpack::kFloat8E5M2Fnuz},
    {DType::f8_e8m0, dlpack::kFloat8E8M0},
    // These three say 8 bits, which a library that has them packed refuses. DLPack's flag for
    // padding is not in the old struct, and a library that overlooked it would misread them.
    {DType::f6_e2m3, dlpack::kFloat6E2M3},
    {DType::f6_e3m2, dlpack::kFloat6E3M2},
    {DType::f4_e2m1, dlpack::kFloat4E2M1},
    {DType::f4_e2m1_x2, dlpack::kFloat4E2M1, 2},
});

/// What an exported tensor's `manager_ctx` points to. Only one of the two structs is handed out.
struct Export {
  StorageRef storage;
  SmallVector<std::int64_t, 2 * Layout::kInlineRank> dims;
  bool is_read_only = false;
  DLManagedTensor legacy{};
  dlpack::Versioned versioned{};
};

template <class Managed>
void delete_export(Managed* managed) {
  if (managed == nullptr) return;
  std::default_delete<Export>()(static_cast<Export*>(fields(managed).manager_ctx));
}

/// The deleter of either struct owns the result.
Export& make_export(const TensorBase& tensor, void* data, bool is_read_only) {
  auto state = std::make_unique<Export>();
  state->storage = TensorAccess::storage(tensor);
  state->dims.append(tensor.shape());
  state->dims.append(tensor.strides());
  state->is_read_only = is_read_only;

  const DLTensor described{
      .data = data,
      .device = {tensor.device() == cpu() ? kDLCPU : kDLCUDA, tensor.device().index},
      .ndim = static_cast<int>(tensor.rank()),
      .dtype = std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::dtype)->type(),
      .shape = state->dims.data(),
      .strides = state->dims.data() + tensor.rank(),
      .byte_offset = 0};
  state->legacy = {.dl_tensor = described, .manager_ctx = state.get(), .deleter = delete_export};
  state->versioned = {.major_version = dlpack::kMajorVersion,
                      .minor_version = dlpack::kMinorVersion,
                      .manager_ctx = state.get(),
                      .deleter = delete_export,
                      .flags = is_read_only ? dlpack::kReadOnly : 0,
                      .dl_tensor = described};
  return *state.release();
}

struct CallDeleter {
  template <class Managed>
  void operator()(Managed* managed) const noexcept {
    if (const auto deleter = fields(managed).deleter) deleter(managed);
  }
};
template <class Managed>
using Owned = std::unique_ptr<Managed, CallDeleter>;

template <class Managed>
class ForeignStorage final : public Storage {
 public:
  ForeignStorage(Owned<Managed> managed, std::byte* data, std::uint64_t size) noexcept
      : managed_(std::move(managed)) {
    assign(data, size);
  }

  [[nodiscard]] std::shared_ptr<Pool> pool() const override { return heap_pool(); }

 private:
  [[nodiscard]] bool is_exclusive() noexcept override { return false; }
  void release() noexcept override { std::default_delete<ForeignStorage>()(this); }

  Owned<Managed> managed_;
};

Error invalid_import(std::string_view cause) {
  return {ErrorKind::invalid_argument, fmt::format("the DLPack tensor {}", cause)};
}

Result<DType> dtype_from(DLDataType type) {
  for (const TypeCode& known : kTypeCodes) {
    if (known.code == type.code && known.type().bits == type.bits && known.lanes == type.lanes) {
      return known.dtype;
    }
  }
  return Error(ErrorKind::unsupported,
               fmt::format("no dtype matches DLPack's type code {} with {} bits and {} lanes",
                           type.code, type.bits, type.lanes));
}

Result<Device> device_from(const DLDevice& device, bool takes_gpus) {
  // Read as a number: a newer library may use one that this header's enum cannot hold.
  std::int32_t type = 0;
  std::memcpy(&type, &device.device_type, sizeof type);
  if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost) return cpu();
  if (type != kDLCUDA) {
    return Error(
        ErrorKind::unsupported,
        fmt::format("the DLPack tensor is on a device of type {}; move it to the host first",
                    type));
  }
  if (takes_gpus) return cuda(device.device_id);
  return Error(ErrorKind::unsupported,
               fmt::format("the DLPack tensor is on {}; import it with baton::gpu::from_dlpack",
                           to_string(cuda(device.device_id))));
}

/// The layout of `described` in a storage that starts at its lowest element.
Result<Layout> layout_from(const DLTensor& described) {
  const DType dtype = BATON_TRY(dtype_from(described.dtype));
  const auto rank = static_cast<std::size_t>(described.ndim);
  if (rank > kMaxRank) {
    return invalid_import(
        fmt::format("has {} dimensions; the limit is {}", described.ndim, kMaxRank));
  }
  if (rank != 0 && described.shape == nullptr) return invalid_import("has no shape");
  const std::span shape(described.shape, rank);
  if (described.strides == nullptr) return Layout::contiguous(dtype, shape);
  return Layout::spanning(dtype, shape, std::span(described.strides, rank));
}

/// Where the storage of `layout`, which has elements, starts.
Result<std::byte*> storage_start(const DLTensor& described, const Layout& layout) {
  if (described.data == nullptr) return invalid_import("has elements but no data");
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  if (__builtin_add_overflow(std::bit_cast<std::uintptr_t>(described.data), described.byte_offset,
                             &start) ||
      __builtin_sub_overflow(start, layout.offset() * layout.element_size(), &start) ||
      __builtin_add_overflow(start, layout.storage_bytes(), &end)) {
    return invalid_import("reaches outside the address space");
  }
  const std::size_t alignment = alignment_of(layout.dtype());
  if (start % alignment != 0) {
    return invalid_import(fmt::format("is not aligned to {} bytes, as {} must be; copy it first",
                                      alignment, to_string(layout.dtype())));
  }
  return std::bit_cast<std::byte*>(start);
}

/// `layout`, which starts at `start`, as a view of the storage that it was exported from.
template <class Kind>
Result<Kind> unwrap_export(const Export& state, const std::byte* start, const Layout& layout) {
  if (!state.storage) return invalid_import("has left its storage");
  auto view = BATON_TRY(place_within(*state.storage, start, layout));
  state.storage->use(!state.is_read_only);  // For whatever the other library has queued.
  return TensorAccess::make<Kind>(state.storage, std::move(view));
}

}  // namespace

Result<Layout> place_within(const Storage& storage, const std::byte* start, const Layout& layout) {
  const auto distance =
      std::bit_cast<std::uintptr_t>(start) - std::bit_cast<std::uintptr_t>(storage.data());
  std::int64_t offset = 0;
  if (distance > storage.size() || distance % layout.element_size() != 0 ||
      __builtin_add_overflow(distance / layout.element_size(), layout.offset(), &offset)) {
    return Error(ErrorKind::invalid_argument, "the tensor has left its storage");
  }
  return Layout::strided(layout.dtype(), layout.shape(), layout.strides(), offset, storage.size());
}

template <class Kind, class Managed>
Result<Kind> import_dlpack(Managed* pointer, WrapGpuMemory wrap) {
  if (pointer == nullptr) return invalid_import("is null");
  Owned<Managed> owned(pointer);
  const auto& managed = fields(pointer);
  const bool is_ours = managed.deleter == &delete_export<Managed>;
  const auto* ours = is_ours ? static_cast<const Export*>(managed.manager_ctx) : nullptr;

  bool is_read_only = ours != nullptr && ours->is_read_only;
  if constexpr (std::is_same_v<Managed, DLManagedTensorVersioned>) {
    if (managed.major_version != dlpack::kMajorVersion) {
      return Error(
          ErrorKind::unsupported,
          fmt::format("DLPack {}.{} is not supported; ask for version {}", managed.major_version,
                      managed.minor_version, dlpack::kMajorVersion));
    }
    is_read_only = is_read_only || (managed.flags & dlpack::kReadOnly) != 0;
  }
  if (is_read_only && std::is_same_v<Kind, SharedTensor>) {
    return invalid_import("is read-only; import it as a Tensor");
  }

  const Device device = BATON_TRY(device_from(managed.dl_tensor.device, wrap != nullptr));
  Layout layout = BATON_TRY(layout_from(managed.dl_tensor));
  if (layout.numel() == 0) {
    StorageRef vacancy = ours != nullptr ? ours->storage : StorageRef();
    if (!vacancy && device != cpu()) vacancy = BATON_TRY(wrap(device, {}, nullptr));
    return TensorAccess::make<Kind>(std::move(vacancy), std::move(layout));
  }
  std::byte* start = BATON_TRY(storage_start(managed.dl_tensor, layout));
  if (ours != nullptr) return unwrap_export<Kind>(*ours, start, layout);
  if (device != cpu()) {
    auto storage = BATON_TRY(wrap(device, {start, layout.storage_bytes()}, std::move(owned)));
    return TensorAccess::make<Kind>(std::move(storage), std::move(layout));
  }

  auto storage =
      std::make_unique<ForeignStorage<Managed>>(std::move(owned), start, layout.storage_bytes());
  return TensorAccess::make<Kind>(StorageRef(*storage.release()), std::move(layout));
}

DLManagedTensor* TensorBase::export_legacy(Access access) const {
  return &make_export(*this, use(access), access == Access::read_only).legacy;
}

DLManagedTensorVersioned* TensorBase::export_versioned(Access access) const {
  return dlpack::opaque(make_export(*this, use(access), access == Access::read_only).versioned);
}

template Result<Tensor> import_dlpack(DLManagedTensor*, WrapGpuMemory);
template Result<Tensor> import_dlpack(DLManagedTensorVersioned*, WrapGpuMemory);
template Result<SharedTensor> import_dlpack(DLManagedTensor*, WrapGpuMemory);
template Result<SharedTensor> import_dlpack(DLManagedTensorVersioned*, WrapGpuMemory);

}  // namespace baton::detail
