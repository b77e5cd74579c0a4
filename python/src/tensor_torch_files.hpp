#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "python/src/payload_forms.hpp"
#include "python/src/tensor_view.hpp"

// Tensors that PyTorch has shared by its own means, which stay shared when they are sent. Such a
// tensor travels as a snapshot whose tag names the file. baton/_arrays/torch_files.py has the
// rules.

namespace baton::python {

/// What the tag of `object`, a tensor or a storage, says of its file: nothing if it is to arrive as
/// a copy. This process keeps the file for as long as any process holds `snapshot`, which has to be
/// a block of its pool.
std::string name_shared_file(nb::handle object, const StorageRef& snapshot);

/// What was sent, in the file that `tag` names. An invalid object if no process has the file now.
nb::object open_shared_file(const ArrayTag& tag, const Layout& snapshot);

}  // namespace baton::python
