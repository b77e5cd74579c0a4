#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string_view>

#include "python/src/tensor_view.hpp"

// PyTorch's ordinary tensors and storages, through its Python interface. baton/_arrays/pytorch.py
// has all that is less common. PyTorch is imported when the first tensor is met.

namespace baton::python {

/// Whether it is a `Tensor`, a `Parameter` or an `UntypedStorage`, and of no subclass.
bool is_torch(nb::handle object);

/// Whether a tensor of any class is a layout over one storage.
bool is_strided(nb::handle tensor);

/// The holding that Baton made `storage` from, and not by way of another library. The storage keeps
/// it alive.
Holding* holding_under_storage(nb::handle storage);

struct TorchArray {
  Array array;
  std::string_view form;
  nb::object storage;
};

/// Empty if `object` is more than a layout over a storage, as a sparse tensor is. With `share`, the
/// storage is first moved into the pool, and it is also empty if PyTorch's pickler has to take the
/// storage.
std::optional<TorchArray> read_torch(nb::handle object, bool share, Timeout timeout);

/// Before PyTorch 2.12, sharing a storage may take a search for its views. What one search finds
/// serves the next, and is kept alive, until one of these ends.
class TorchViewSearch {
 public:
  TorchViewSearch() = default;
  TorchViewSearch(const TorchViewSearch&) = delete;
  TorchViewSearch& operator=(const TorchViewSearch&) = delete;
  ~TorchViewSearch();
};

inline bool is_torch_form(std::string_view form) { return form.starts_with("torch"); }

nb::object make_torch(const View& view, std::string_view form);

void bind_torch(nb::module_& module);

}  // namespace baton::python
