#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string_view>

#include "baton/detail/storage.hpp"

// `str` and `bytes` in a message. All of it needs the GIL.

namespace baton::python {

namespace nb = nanobind;

/// UTF-8, with the bytes that `surrogateescape` stands for. Empty if that would not decode alike.
/// It lies in `text`, or in what this leaves in `holder`.
std::optional<std::string_view> utf8_of(nb::handle text, nb::object& holder);

/// The reverse. Short text is looked up among recent strings, so a key is made and hashed once.
nb::object text_of(std::string_view utf8);

/// A copy of `bytes` in the pool, where the receiver reads it, if that saves time and the pool has
/// room to spare. It may let go of the GIL, but never waits.
detail::StorageRef copy_if_long(std::string_view bytes);

}  // namespace baton::python
