#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "python/src/imports.hpp"
#include "python/src/tensor_dlpack.hpp"

// What C++ uses of PyTorch's Python interface, and of baton/_arrays/pytorch.py.

namespace baton::python {

/// An attribute or a method without arguments, looked up once.
class Getter {
 public:
  Getter(nb::handle type, const char* name)
      : descriptor_(type.attr(name)), is_method_(PyCallable_Check(descriptor_.ptr()) != 0) {}

  nb::object operator()(nb::handle self) const {
    PyObject* const raw = descriptor_.ptr();
    PyObject* const result = is_method_ ? PyObject_CallOneArg(raw, self.ptr())
                                        : Py_TYPE(raw)->tp_descr_get(raw, self.ptr(), nullptr);
    if (result == nullptr) throw nb::python_error();
    return nb::steal(result);
  }
  [[nodiscard]] bool is_true(nb::handle self) const { return (*this)(self).is(Py_True); }
  [[nodiscard]] Address number(nb::handle self) const { return nb::cast<Address>((*this)(self)); }

 private:
  nb::object descriptor_;
  bool is_method_;
};

struct Torch {
  nb::module_ rest = nb::module_::import_("baton._arrays.pytorch");
  nb::object torch = rest.attr("torch");
  nb::object tensor = torch.attr("Tensor");
  nb::object parameter = torch.attr("nn").attr("Parameter");
  nb::object storage = torch.attr("UntypedStorage");
  nb::object strided = torch.attr("strided");
  nb::object from_capsule = rest.attr("from_capsule");
  nb::tuple dtypes = rest.attr("DTYPES");
  nb::object always = rest.attr("always");
  nb::object has_other_view = rest.attr("has_other_view");
  Py_ssize_t unnamed_storage = nb::cast<Py_ssize_t>(rest.attr("UNNAMED_STORAGE"));
  nb::object relocate = rest.attr("relocate");
  nb::object vacate = rest.attr("vacate");
  nb::object swap = interned("_swap_data_ptr_");
  nb::object is_shared_name = interned("is_shared");
  nb::object share_memory_name = interned("share_memory_");
  std::optional<Exchange> exchange = Exchange::of(tensor);
  bool can_swap = nb::cast<bool>(rest.attr("CAN_SWAP"));
  nb::module_ files = nb::module_::import_("baton._arrays.torch_files");
  nb::object stays_shared = files.attr("stays_shared");
  nb::object move_views = from_python("baton._arrays.torch_views", "move");
  nb::dict found_views;
  bool loses_weak_references = nb::cast<bool>(rest.attr("LOSES_WEAK_REFERENCES"));

  Getter dtype{tensor, "dtype"};
  Getter layout{tensor, "layout"};
  Getter is_cpu{tensor, "is_cpu"};
  Getter is_nested{tensor, "is_nested"};
  Getter is_conj{tensor, "is_conj"};
  Getter is_neg{tensor, "is_neg"};
  Getter requires_grad{tensor, "requires_grad"};
  Getter shape{tensor, "shape"};
  Getter stride{tensor, "stride"};
  Getter offset{tensor, "storage_offset"};
  Getter use_count{tensor, "_use_count"};
  Getter storage_of{tensor, "untyped_storage"};
  std::optional<Getter> has_names =
      nb::hasattr(tensor, "has_names") ? std::optional(Getter(tensor, "has_names")) : std::nullopt;

  nb::object base = torch.attr("_C").attr("StorageBase");
  Getter address{base, "data_ptr"};
  Getter bytes{base, "nbytes"};
  Getter is_shared{base, "is_shared"};
  Getter is_resizable{base, "resizable"};
};

inline const Torch& torch() { return imported<Torch>(); }

}  // namespace baton::python
