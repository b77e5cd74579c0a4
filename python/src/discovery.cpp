// How programs meet by address, and share tensors by bytes. baton/_discovery.py wraps it.

#include "baton/discovery.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/gil.hpp"
#include "python/src/messages.hpp"
#include "python/src/references.hpp"

namespace baton::python {
namespace {

void expose(std::string_view name, const StrongRefHandle& handle,
            const std::vector<std::string>& messages) {
  detail::expose(this_node(), name, handle.strong_ref(), protocol_of(messages)).unwrap();
}

StrongRefHandle lookup(const nb::bytes& where, std::string_view name, nb::handle timeout) {
  const auto node = this_node();
  const auto address = from_bytes(where);
  return StrongRefHandle(wait(timeout_of(timeout), [&](Timeout slice) {
                           return detail::lookup(node, address, name, {}, slice);
                         }).unwrap());
}

TensorExport export_tensor(nb::handle object) {
  const auto node = this_node();
  const Value value = encode_value(object).value;
  if (auto frozen = value.to<Tensor>()) return node.export_tensor(*std::move(frozen)).unwrap();
  if (auto shared = value.to<SharedTensor>())
    return node.export_tensor(*std::move(shared)).unwrap();
  throw Error(ErrorKind::type_mismatch,
              "an export is one dense array that may have many holders: pass baton.share(array) or "
              "baton.freeze(array)");
}

nb::object import_tensor(const nb::bytes& handle, nb::handle timeout) {
  const auto node = this_node();
  const std::span bytes(static_cast<const std::byte*>(handle.data()), handle.size());
  const auto envelope = wait(timeout_of(timeout), [&](Timeout slice) {
                          return detail::import_tensor(node, bytes, slice);
                        }).unwrap();
  return decode(detail::open<Encoded>(*envelope).unwrap());
}

}  // namespace

void bind_discovery(nb::module_& module) {
  const auto or_none = nb::arg().none();
  module.def("listen",
             [](const nb::bytes& address) { this_node().listen(from_bytes(address)).unwrap(); });
  module.def("make_credentials",
             [](const nb::bytes& folder) { make_credentials(from_bytes(folder)).unwrap(); });
  module.def("expose", expose);
  module.def("withdraw", [](std::string_view name) { this_node().withdraw(name); });
  module.def("lookup", lookup, nb::arg(), nb::arg(), or_none);
  module.def("export_tensor", export_tensor, or_none);
  module.def("import_tensor", import_tensor, nb::arg(), or_none);

  nb::class_<TensorExport>(module, "Export").def("bytes", [](const TensorExport& self) {
    return nb::bytes(self.bytes().data(), self.bytes().size());
  });
}

}  // namespace baton::python
