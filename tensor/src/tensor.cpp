#include "baton/tensor.hpp"

#include <fmt/core.h>

#include <ostream>

#include "baton/detail/tracing.hpp"
#include "tensor/src/device_storage.hpp"

namespace baton {
namespace detail {
namespace {

Error wrong_dtype(DType actual, DType wanted) {
  return {ErrorKind::type_mismatch,
          fmt::format("the tensor holds {}, not {}", to_string(actual), to_string(wanted))};
}

Error not_on_host(Device device) {
  return {
      ErrorKind::invalid_argument,
      fmt::format("the tensor is on {}; call to(baton::cpu()) first, or give data() to a kernel",
                  to_string(device))};
}

}  // namespace

Result<TensorMut> copy_into(Pool& pool, const TensorBase& tensor, Device device, Source source) {
  auto copy = allocate_tensor(pool, tensor.dtype(), tensor.shape(), device);
  if (!copy || tensor.numel() == 0) return copy;
  const tracing::CopyTimer timer;
  if (tensor.device() == cpu() && device == cpu()) {
    gather(TensorAccess::storage(tensor)->data(), TensorAccess::layout(tensor),
           static_cast<std::byte*>(copy->data()));
  } else {
    const auto& on_gpu = TensorAccess::storage(device != cpu() ? *copy : tensor);
    BATON_TRY(DeviceStorage::from(on_gpu.get())->copy(tensor, *copy, source));
  }
  pool.count_copy(tensor.nbytes());
  return copy;
}

Result<TensorMut> TensorBase::copy_to(Device device, Source source) const {
  return copy_into(*(storage_ ? storage_->pool() : heap_pool()), *this, device, source);
}

Result<TensorMut> TensorBase::clone() const { return copy_to(device(), Source::may_change); }

template <class Kind>
Result<Kind> TensorBase::view(Result<Layout> layout) const {
  if (!layout) return std::move(layout).error();
  return TensorAccess::make<Kind>(storage_, std::move(*layout));
}

template <class Kind>
Result<std::vector<Kind>> TensorBase::views(Result<std::vector<Layout>> layouts) const {
  if (!layouts) return std::move(layouts).error();
  std::vector<Kind> pieces;
  pieces.reserve(layouts->size());
  for (Layout& piece : *layouts) {
    pieces.push_back(TensorAccess::make<Kind>(storage_, std::move(piece)));
  }
  return pieces;
}

Error TensorBase::no_span_of(DType wanted) const {
  if (wanted != dtype()) return wrong_dtype(dtype(), wanted);
  if (!is_on_host()) return not_on_host(device());
  return {ErrorKind::invalid_argument,
          fmt::format("a tensor of shape {} and strides {} is not contiguous; call contiguous() "
                      "first, or use at()",
                      to_string(shape()), to_string(strides()))};
}

Result<void*> TensorBase::locate(DType wanted, Shape index) const {
  if (wanted != dtype()) return wrong_dtype(dtype(), wanted);
  if (!is_on_host()) return not_on_host(device());
  const std::int64_t position = BATON_TRY(layout_.locate(index));
  return storage_->data() + (position * layout_.element_size());
}

std::ostream& operator<<(std::ostream& out, const TensorBase& tensor) {
  out << tensor.dtype() << tensor.shape();
  return tensor.device() == cpu() ? out : out << " on " << tensor.device();
}

template <class Kind, bool kWritable>
Result<Kind> CopyableTensor<Kind, kWritable>::contiguous() const {
  if (is_contiguous()) return static_cast<const Kind&>(*this);
  TensorMut copy = BATON_TRY(clone());
  return TensorAccess::convert<Kind>(copy);
}

template <class Kind, bool kWritable>
Result<Kind> CopyableTensor<Kind, kWritable>::to(Device device) const {
  if (device == this->device()) return static_cast<const Kind&>(*this);
  TensorMut copy = BATON_TRY(copy_to(device, kWritable ? Source::may_change : Source::stable));
  return TensorAccess::convert<Kind>(copy);
}

template <class Kind, bool kWritable>
Result<TensorMut> CopyableTensor<Kind, kWritable>::try_into_mut() && {
  if (numel() != 0 && !TensorAccess::storage(*this)->is_sole()) {
    return Error(ErrorKind::invalid_argument,
                 "the tensor's memory may have another holder; drop the other handles, or call "
                 "into_mut() for a copy");
  }
  if (layout().may_overlap()) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("with strides {} the tensor's elements may overlap; call into_mut() "
                             "for a copy",
                             to_string(strides())));
  }
  return TensorAccess::convert<TensorMut>(*this);
}

template <class Kind, bool kWritable>
Result<TensorMut> CopyableTensor<Kind, kWritable>::into_mut() && {
  if ((numel() == 0 || TensorAccess::storage(*this)->is_sole()) && !layout().may_overlap()) {
    return TensorAccess::convert<TensorMut>(*this);
  }
  auto copy = clone();
  if (copy) *this = {};
  return copy;
}

template Result<Tensor> TensorBase::view(Result<Layout>) const;
template Result<SharedTensor> TensorBase::view(Result<Layout>) const;
template Result<std::vector<Tensor>> TensorBase::views(Result<std::vector<Layout>>) const;
template Result<std::vector<SharedTensor>> TensorBase::views(Result<std::vector<Layout>>) const;
template class CopyableTensor<Tensor, false>;
template class CopyableTensor<SharedTensor, true>;

}  // namespace detail

Result<TensorMut> TensorMut::on_heap(DType dtype, Shape shape) {
  return detail::allocate_tensor(*detail::heap_pool(), dtype, shape);
}

Result<TensorMut> TensorMut::into_view(Result<detail::Layout> layout) {
  if (!layout) return std::move(layout).error();
  return detail::TensorAccess::make<TensorMut>(detail::TensorAccess::take_storage(*this),
                                               std::move(*layout));
}

Result<TensorMut> TensorMut::slice(int dim, std::int64_t start, std::int64_t stop,
                                   std::int64_t step) && {
  return into_view(layout().slice(dim, start, stop, step));
}

Result<TensorMut> TensorMut::select(int dim, std::int64_t index) && {
  return into_view(layout().select(dim, index));
}

Result<TensorMut> TensorMut::transpose(int first, int second) && {
  return into_view(layout().transpose(first, second));
}

Result<TensorMut> TensorMut::permute(Shape order) && { return into_view(layout().permute(order)); }

Result<TensorMut> TensorMut::reshape(Shape shape) && { return into_view(layout().reshape(shape)); }

Result<std::vector<TensorMut>> TensorMut::chunk(std::int64_t count, int dim) && {
  auto pieces = views<TensorMut>(layout().chunk(count, dim));
  if (pieces) *this = {};
  return pieces;
}

Result<TensorMut> TensorMut::contiguous() && {
  if (is_contiguous()) return std::move(*this);
  auto copy = clone();
  if (copy) *this = {};
  return copy;
}

Result<TensorMut> TensorMut::to(Device device) && {
  if (device == this->device()) return std::move(*this);
  auto copy = copy_to(device, detail::Source::stable);
  if (copy) *this = {};
  return copy;
}

DLManagedTensor* TensorMut::to_dlpack() && { return std::move(*this).share().to_dlpack(); }

DLManagedTensorVersioned* TensorMut::to_dlpack_versioned() && {
  return std::move(*this).share().to_dlpack_versioned();
}

}  // namespace baton
