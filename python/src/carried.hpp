#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <vector>

#include "baton/message.hpp"

// C++ messages that Python holds as they are, each as the handle of a `Reference`. All of it needs
// the GIL.

namespace baton::python {

namespace nb = nanobind;

struct Carried {
  std::string wire_name;
  nb::handle type;
  void (*write)(const detail::Writer& writer, nb::handle handle);
  nb::object (*read)(const detail::Reader& reader);
};

/// Never destroyed, because actors may still be decoding while the process exits.
inline std::vector<Carried>& carried_types() {
  static auto* const kTypes = std::make_unique<std::vector<Carried>>().release();
  return *kTypes;
}

/// Binds `T`, a copyable message that is sent as a record of its wire name. It arrives as the
/// subclass of `Reference` that `wraps=(_core.NAME, "")`.
template <Message T>
nb::class_<T> carry(nb::module_& module, const char* name) {
  nb::class_<T> type(module, name);
  carried_types().push_back({.wire_name = wire_name<T>(),
                             .type = type,
                             .write =
                                 [](const detail::Writer& writer, nb::handle handle) {
                                   detail::Codec<T>::write(writer, nb::cast<const T&>(handle));
                                 },
                             .read =
                                 [](const detail::Reader& reader) {
                                   return nb::cast(detail::decode<T>(reader).unwrap());
                                 }});
  return type;
}

}  // namespace baton::python
