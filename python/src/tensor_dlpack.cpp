#include "python/src/tensor_dlpack.hpp"

#include <cstring>

#include "baton/dlpack.hpp"
#include "python/src/tensor_gpu.hpp"
#include "tensor/src/dlpack_abi.hpp"

namespace baton::python {
namespace {

using detail::TensorAccess;
using detail::dlpack::fields;

template <class Managed>
constexpr const char* kCapsuleName = "dltensor";
template <>
constexpr const char* kCapsuleName<DLManagedTensorVersioned> = "dltensor_versioned";

/// Null once a consumer has taken it, which renames the capsule.
template <class Managed>
Managed* content_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

template <class Managed>
nb::object encapsulate(Managed* managed) {
  PyObject* const capsule = PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* self) {
    if (auto* const unused = content_of<Managed>(self)) fields(unused).deleter(unused);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  fields(managed).deleter(managed);
  throw nb::python_error();
}

template <class Kind>
nb::object capsule_of(const View& view, bool is_versioned) {
  const auto tensor =
      TensorAccess::make<Kind>(view.holding ? view.holding : vacancy_on(view.device), view.layout);
  return is_versioned ? encapsulate(tensor.to_dlpack_versioned()) : encapsulate(tensor.to_dlpack());
}

/// The stream that a consumer names. With -1 it orders its work itself, but gives no stream to
/// record, so the default one stands in.
Address consumer_stream(const View& view, nb::handle stream) {
  if (stream.is_none()) return 0;
  const auto number = nb::cast<std::int64_t>(stream);
  if (number == -1) return 0;
  if (view.device == cpu()) throw nb::buffer_error("an array on the host takes no stream");
  if (number <= 0 || number == 2) {
    throw nb::buffer_error(
        "the stream has to be 1, the default one, or a handle: 0 is ambiguous, and 2 is another "
        "stream on every thread");
  }
  return static_cast<Address>(number);
}

}  // namespace

nb::object to_capsule(const View& view, Address stream, bool is_versioned) {
  const OnStream on_stream(view.device, stream);
  if (view.holding && view.held().is_moved) throw nb::buffer_error("the array has been moved");
  return view.is_writable() ? capsule_of<SharedTensor>(view, is_versioned)
                            : capsule_of<Tensor>(view, is_versioned);
}

nb::object export_dlpack(const View& view, nb::handle stream, nb::handle max_version,
                         nb::handle device, nb::handle copy) {
  if (!device.is_none() && !device.equal(dlpack_device(view.device))) {
    throw nb::buffer_error("the array is on another device: take it where it is, then copy it");
  }
  if (copy.is(Py_True)) throw nb::buffer_error("the array is not copied here: copy the result");
  const bool is_versioned = !max_version.is_none() && nb::cast<int>(max_version[0]) >= 1;
  return to_capsule(view, consumer_stream(view, stream), is_versioned);
}

nb::tuple dlpack_device(Device device) {
  return nb::make_tuple(static_cast<int>(device == cpu() ? kDLCPU : kDLCUDA), device.index);
}

std::optional<Array> read_capsule(nb::handle capsule) {
  DLManagedTensor described{};
  bool is_read_only = false;
  if (auto* const versioned = content_of<DLManagedTensorVersioned>(capsule.ptr())) {
    if (fields(versioned).major_version != detail::dlpack::kMajorVersion) return std::nullopt;
    described.dl_tensor = fields(versioned).dl_tensor;
    is_read_only = (fields(versioned).flags & detail::dlpack::kReadOnly) != 0;
  } else if (const auto* const legacy = content_of<DLManagedTensor>(capsule.ptr())) {
    described.dl_tensor = legacy->dl_tensor;
  } else {
    return std::nullopt;
  }
  // The import only checks the layout and reads no element, so a GPU's can pass for the host's.
  DLDevice& place = described.dl_tensor.device;
  const Device device = place.device_type == kDLCUDA ? cuda(place.device_id) : cpu();
  if (device != cpu()) place = {kDLCPU, 0};
  const auto tensor = from_dlpack(&described);
  if (tensor.is_err()) return std::nullopt;
  const auto first = reinterpret_cast<Address>(tensor->data());
  if (first % size_of(tensor->dtype()) != 0) return std::nullopt;
  Array array = Array::at(first, tensor->dtype(), tensor->shape(), tensor->strides(), device);
  array.stream = kHiddenStream;
  array.is_read_only = is_read_only;
  return array;
}

/// Laid out as `DLPackExchangeAPI`. A function that fails sets a Python exception.
struct Exchange::Table {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  const Table* older;
  void (*allocate)();
  void (*export_owned)();
  int (*import_owned)(DLManagedTensorVersioned* tensor, void** object);
  int (*describe)(void* object, DLTensor* described);  // May be null.
};

std::optional<Exchange> Exchange::of(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return std::nullopt;
  const auto* table = static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  while (table != nullptr && table->major_version != detail::dlpack::kMajorVersion) {
    table = table->older;
  }
  if (table == nullptr || table->describe == nullptr) return std::nullopt;
  return Exchange(*table);
}

std::optional<Array> Exchange::read(nb::handle tensor, DType dtype) const {
  DLTensor described{};
  if (table_->describe(tensor.ptr(), &described) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  std::int32_t place = 0;  // It may be a number that an older header's enum cannot hold.
  std::memcpy(&place, &described.device.device_type, sizeof place);
  if (place != kDLCPU || described.strides == nullptr) return std::nullopt;
  const auto rank = static_cast<std::size_t>(described.ndim);
  return Array::at(reinterpret_cast<Address>(described.data) + described.byte_offset, dtype,
                   std::span(described.shape, rank), std::span(described.strides, rank));
}

nb::object Exchange::make(const View& view) const {
  if (view.held().is_moved) throw nb::buffer_error("the array has been moved");
  // Never flagged as read-only, which PyTorch cannot honour and may come to refuse.
  const auto tensor = TensorAccess::make<SharedTensor>(view.holding, view.layout);
  void* made = nullptr;
  if (table_->import_owned(tensor.to_dlpack_versioned(), &made) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(made));
}

}  // namespace baton::python
