#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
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

/// False if `integer`, which is an `int`, is too large.
inline bool read_integer(PyObject* integer, std::int64_t& number) {
  auto* const fields = reinterpret_cast<PyLongObject*>(integer);
#if PY_VERSION_HEX >= 0x030C0000
  if (PyUnstable_Long_IsCompact(fields) != 0) {
    number = PyUnstable_Long_CompactValue(fields);
    return true;
  }
#else
  if (const Py_ssize_t digits = Py_SIZE(integer); digits >= -1 && digits <= 1) {
    number = digits == 0 ? 0 : digits * fields->ob_digit[0];
    return true;
  }
#endif
  int overflow = 0;
  number = PyLong_AsLongAndOverflow(integer, &overflow);
  return overflow == 0;
}

inline PyObject* new_number(bool number) { return Py_NewRef(number ? Py_True : Py_False); }
inline PyObject* new_number(std::int64_t number) { return PyLong_FromLong(number); }
inline PyObject* new_number(std::uint64_t number) { return PyLong_FromUnsignedLong(number); }
inline PyObject* new_number(double number) { return PyFloat_FromDouble(number); }

}  // namespace baton::python
