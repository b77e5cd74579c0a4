#pragma once

#include <nanobind/nanobind.h>

#include <span>

#include "baton/detail/number.hpp"
#include "baton/detail/writer.hpp"

// Lists and tuples that hold only numbers of one type.

namespace baton::python {

namespace nb = nanobind;

/// Writes `items` as a packed list. False, with the writer still unused, unless they are many and
/// all floats, all bools, or all integers that fit in an `int64_t`.
bool write_if_numbers(std::span<PyObject* const> items, const detail::Writer& writer);

/// Fills `items`, the empty places of a list or a tuple, with as many `numbers`.
void read_numbers(detail::PackedNumbers numbers, PyObject** items);

inline PyObject* new_number(bool number) { return Py_NewRef(number ? Py_True : Py_False); }
inline PyObject* new_number(std::int64_t number) { return PyLong_FromLong(number); }
inline PyObject* new_number(std::uint64_t number) { return PyLong_FromUnsignedLong(number); }
inline PyObject* new_number(double number) { return PyFloat_FromDouble(number); }

}  // namespace baton::python
