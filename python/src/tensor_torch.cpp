#include "python/src/tensor_torch.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <memory>
#include <unordered_set>
#include <utility>

#include "python/src/gil.hpp"
#include "python/src/imports.hpp"
#include "python/src/tensor_dlpack.hpp"
#include "python/src/tensor_torch_names.hpp"

namespace baton::python {
namespace {

constexpr std::string_view kPlainForm = "torch";
constexpr std::string_view kStorageForm = "torch.storage";
/// By whether it is a `Parameter`, and whether it requires a gradient.
constexpr std::array<std::array<std::string_view, 2>, 2> kTensorForms = {
    {{kPlainForm, "torch.grad"}, {"torch.Parameter", "torch.Parameter.grad"}}};

Address current_stream(Device device) {
  return device == cpu() ? 0 : nb::cast<Address>(torch().rest.attr("stream_of")(device.index));
}

/// Empty for another device than the host or a CUDA GPU.
std::optional<Device> device_of(nb::handle object) {
  const nb::object index = torch().rest.attr("device_of")(object);
  if (index.is_none()) return std::nullopt;
  return device_at(nb::cast<int>(index));
}

Extent extent_of(nb::handle storage) {
  const Address start = torch().address.number(storage);
  return {start, start + torch().bytes.number(storage)};
}

/// As `extent_of`, but nowhere for a storage that has no memory, as a lazy tensor of zeros has not.
Extent extent_if_any(nb::handle storage) {
  try {
    const Extent extent = extent_of(storage);
    return extent.bytes() != 0 ? extent : Extent();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_RuntimeError)) throw;
    return {};
  }
}

/// Whether the methods of `UntypedStorage` itself know the pool, as baton.multiprocessing has them.
bool& storages_know_pool() {
  static bool they_do = false;
  return they_do;
}

/// Keeps `share_memory_()` from moving `storage` out of the pool.
void mark_shared(nb::handle storage) {
  if (storages_know_pool()) return;
  nb::setattr(storage, torch().is_shared_name, torch().always);
  nb::setattr(storage, torch().share_memory_name, nb::weakref(storage));
}

void adopt(Holding& held, nb::handle storage) {
  held.set_torch_storage(storage);
  if (held.rights() == Rights::shared) mark_shared(storage);
}

nb::object import_view(const View& view) {
  const Torch& pytorch = torch();
  if (pytorch.exchange && view.device == cpu()) return pytorch.exchange->make(view);
  return pytorch.from_capsule(to_capsule(view, current_stream(view.device)));
}

/// PyTorch makes a storage for each import, so the one that a block has is used again.
nb::object known_storage(const Holding& held) {
  nb::object storage = held.torch_storage();
  if (storage.is_none() || torch().address.number(storage) != held.address()) return {};
  if (torch().loses_weak_references) storage.attr("_fix_weakref")();
  return storage;
}

nb::object storage_for(const View& view) {
  Holding& held = view.held();
  nb::object storage = known_storage(held);
  if (!storage.is_valid()) {
    storage = torch().storage_of(import_view(View::whole(view.holding)));
    adopt(held, storage);
  } else if (view.device != cpu()) {
    to_capsule(view, current_stream(view.device));  // Orders the stream, as an import would.
  }
  return storage;
}

/// The storages that are being moved. Copying may let go of the GIL, and a swap on another thread
/// would free what is being read.
std::unordered_set<PyObject*>& in_transit() {
  static auto* const kStorages = [] {
    ::pthread_atfork(nullptr, nullptr, [] { in_transit().clear(); });
    return std::make_unique<std::unordered_set<PyObject*>>().release();
  }();
  return *kStorages;
}

/// Has all the views of `storage` use `copy`, and makes `storage` the one that they then have.
/// `tensor` is one of them, or `None`. False if they had to be shared by PyTorch's means.
bool replace_memory(nb::object& storage, nb::handle tensor, const View& copy) {
  const Torch& pytorch = torch();
  const nb::object fresh = pytorch.storage_of(import_view(copy));
  if (pytorch.can_swap) {
    const bool may_have_alias = !pytorch.is_resizable.is_true(storage);  // As after `numpy()`.
    storage.attr(pytorch.swap)(fresh);
    if (may_have_alias) nb::setattr(storage, "_baton_displaced", fresh);
    adopt(copy.held(), storage);
    return true;
  }
  adopt(copy.held(), fresh);  // First, since another thread may send a view that has moved.
  if (!pytorch.move_views(storage, fresh, tensor, pytorch.found_views).is(Py_True)) return false;
  storage = fresh;
  return true;
}

bool is_shared_by_torch(nb::handle storage, Device device) {
  return device == cpu() && torch().is_shared.is_true(storage);
}

/// Makes `storage`, which has bytes, shared with all its views: in the pool, unless PyTorch shares
/// it already. `tensor` is as above. False if PyTorch's pickler has to take it.
bool share_in_place(nb::object& storage, nb::handle tensor, Extent& extent, Device device,
                    Timeout timeout) {
  while (in_transit().contains(storage.ptr())) {
    from_python("time", "sleep")(0.001);
    if (!tensor.is_none()) storage = torch().storage_of(tensor);
    extent = extent_of(storage);
  }
  if (const StorageRef found = Holding::find(extent)) {
    Holding& held = Holding::from(found);
    if (held.rights() != Rights::unique || held.is_moved) return true;
    if (held.try_share()) {
      mark_shared(storage);
      return true;
    }
  }
  const Torch& pytorch = torch();
  if (is_shared_by_torch(storage, device)) {
    return nb::cast<bool>(pytorch.files.attr("is_marked")(storage));
  }
  if (!pytorch.can_swap && device != cpu()) return false;

  const nb::object moving = storage;
  in_transit().insert(moving.ptr());
  const auto arrive = [](PyObject* key) { in_transit().erase(key); };
  const std::unique_ptr<PyObject, decltype(arrive)> transit(moving.ptr(), arrive);
  const View copy = View::whole(
      Holding::of(copy_of(extent, device, current_stream(device), timeout), Rights::shared));
  if (replace_memory(storage, tensor, copy)) {
    extent = {copy.held().address(), copy.held().address() + extent.bytes()};
  } else {
    extent = extent_of(storage);
  }
  return true;
}

bool has_attributes(nb::handle object) {
  const auto dict = nb::steal(PyObject_GenericGetDict(object.ptr(), nullptr));
  if (!dict.is_valid()) throw nb::python_error();
  return PyDict_GET_SIZE(dict.ptr()) != 0;
}

bool is_ordinary(nb::handle tensor, DType dtype) {
  const Torch& pytorch = torch();
  const bool is_complex = dtype == DType::c64 || dtype == DType::c128;
  return is_strided(tensor) && !pytorch.is_neg.is_true(tensor) &&
         !(is_complex && pytorch.is_conj.is_true(tensor)) &&
         !(pytorch.has_names && pytorch.has_names->is_true(tensor)) && !has_attributes(tensor);
}

/// `tensor` is one of the storage's views, or `None`.
std::optional<TorchArray> read_storage(nb::object storage, nb::handle tensor, bool share,
                                       Timeout timeout) {
  const auto device = device_of(storage);
  if (!device) return std::nullopt;
  Extent extent = extent_of(storage);
  const bool has_bytes = extent.bytes() != 0;
  if (share && has_bytes && !share_in_place(storage, tensor, extent, *device, timeout)) return {};
  Array array = Array::of_bytes(extent, *device);
  array.stream = current_stream(*device);
  array.is_shared_by_torch = has_bytes && is_shared_by_torch(storage, *device);
  return TorchArray{std::move(array), kStorageForm, std::move(storage)};
}

/// Empty on a device where Baton has no pool.
std::optional<Array> elements_of(nb::handle tensor, DType dtype) {
  const Torch& pytorch = torch();
  if (auto array = pytorch.exchange ? pytorch.exchange->read(tensor, dtype) : std::nullopt) {
    return array;
  }
  const auto device = pytorch.is_cpu.is_true(tensor) ? cpu() : device_of(tensor);
  if (!device) return std::nullopt;
  const Address start = extent_if_any(pytorch.storage_of(tensor)).start;
  return Array::at(start + (pytorch.offset.number(tensor) * size_of(dtype)), dtype,
                   to_dims(pytorch.shape(tensor)), to_dims(pytorch.stride(tensor)), *device);
}

std::optional<TorchArray> read_tensor(nb::handle tensor, bool share, Timeout timeout) {
  const Torch& pytorch = torch();
  const auto dtype = find_dtype(pytorch.dtypes, pytorch.dtype(tensor));
  if (!dtype || !is_ordinary(tensor, *dtype)) return std::nullopt;
  const bool requires_grad = pytorch.requires_grad.is_true(tensor);
  if (requires_grad) pytorch.rest.attr("check_leaf")(tensor);

  nb::object storage = pytorch.storage_of(tensor);
  auto array = elements_of(tensor, *dtype);
  if (!array) return std::nullopt;
  if (array->layout.numel() != 0) {
    Extent& owner = array->owner = extent_if_any(storage);
    const Extent within{array->extent.start - owner.start, array->extent.end - owner.start};
    if (owner.start == 0) return std::nullopt;
    if (array->extent.start < owner.start || array->extent.end > owner.end) return std::nullopt;
    if (share && !share_in_place(storage, tensor, owner, array->device, timeout)) return {};
    array->is_shared_by_torch = is_shared_by_torch(storage, array->device);
    array->extent = {owner.start + within.start, owner.start + within.end};
  }
  array->stream = current_stream(array->device);
  const bool is_parameter = tensor.type().is(pytorch.parameter);
  return TorchArray{*std::move(array),
                    kTensorForms.at(is_parameter ? 1 : 0).at(requires_grad ? 1 : 0),
                    std::move(storage)};
}

/// Whether importing `view` gives a tensor whose storage is the whole block.
bool can_import_directly(const View& view) {
  const DType dtype = view.layout.dtype();  // PyTorch 2.6 imports no floats of 8 bits or fewer.
  return view.spans_block() && dtype != DType::f8_e4m3 && dtype != DType::f8_e5m2 &&
         detail::has_arithmetic(dtype);
}

nb::object make_tensor(const View& view) {
  const Torch& pytorch = torch();
  const Layout& layout = view.layout;
  if (std::ranges::any_of(layout.strides(), [](std::int64_t stride) { return stride < 0; })) {
    throw Error(ErrorKind::unsupported, "PyTorch has no tensor with a negative stride");
  }
  if (can_import_directly(view) && !known_storage(view.held()).is_valid()) {
    nb::object tensor = import_view(view);
    adopt(view.held(), pytorch.storage_of(tensor));
    return tensor;
  }
  return pytorch.rest.attr("view_of")(
      view.holding ? storage_for(view) : nb::none(), static_cast<int>(layout.dtype()),
      index_of(view.device), layout.offset(), to_tuple(layout.shape()), to_tuple(layout.strides()));
}

}  // namespace

bool is_torch(nb::handle object) {
  const nb::handle type = object.type();
  if (if_imported<Torch> == nullptr) {
    std::string_view name = Py_TYPE(object.ptr())->tp_name;
    name.remove_prefix(name.rfind('.') + 1);  // A storage's has its module in front.
    if (name != "Tensor" && name != "Parameter" && name != "UntypedStorage") return false;
    const nb::str module(type.attr("__module__"));
    const std::string_view path = module.c_str();
    if (path != "torch" && !path.starts_with("torch.")) return false;
  }
  return type.is(torch().tensor) || type.is(torch().parameter) || type.is(torch().storage);
}

bool is_strided(nb::handle tensor) {
  return torch().layout(tensor).is(torch().strided) && !torch().is_nested.is_true(tensor);
}

Holding* holding_under_storage(nb::handle storage) {
  const Extent extent = extent_if_any(storage);
  const StorageRef found = extent.start != 0 ? Holding::find(extent) : StorageRef();
  if (!found || !Holding::from(found).torch_storage().is(storage)) return nullptr;
  return &Holding::from(found);
}

std::optional<TorchArray> read_torch(nb::handle object, bool share, Timeout timeout) {
  return object.type().is(torch().storage)
             ? read_storage(nb::borrow(object), nb::none(), share, timeout)
             : read_tensor(object, share, timeout);
}

TorchViewSearch::~TorchViewSearch() {
  if (if_imported<Torch> != nullptr && !torch().can_swap) PyDict_Clear(torch().found_views.ptr());
}

nb::object make_torch(const View& view, std::string_view form) {
  if (form == kStorageForm && view.spans_block()) return storage_for(view);
  if (form == kStorageForm && view.holding) return torch().storage_of(import_view(view));
  nb::object tensor = make_tensor(view);
  if (form == kPlainForm) return tensor;
  return torch().rest.attr("finish")(tensor, nb::str(form.data(), form.size()));
}

void bind_torch(nb::module_& module) {
  module.def("to_torch", [](const View& view) { return make_torch(view, kPlainForm); });
  module.def(
      "share_storage",
      [](nb::object storage, nb::handle tensor, nb::handle timeout) {
        const TorchViewSearch search;
        // A send leaves a frozen one as it is, but here the program has asked for it to be shared.
        if (const auto found = Holding::find(extent_of(storage))) Holding::from(found).thaw();
        read_storage(std::move(storage), tensor, true, timeout_of(timeout));
      },
      nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("end_view_search", [] { const TorchViewSearch search; });
  module.def("mark_shared", mark_shared);
  module.def("stop_marking_shared", [] { storages_know_pool() = true; });
}

}  // namespace baton::python
