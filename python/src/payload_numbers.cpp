#include "python/src/payload_numbers.hpp"

#include <cstdint>
#include <cstring>
#include <utility>

#include "serialization/src/compact_forms.hpp"
#include "serialization/src/numbers.hpp"

namespace baton::python {
namespace {

using detail::Writer;
using Objects = std::span<PyObject* const>;

/// Fewer take so little room as cells that packing gains nothing.
constexpr std::size_t kFewestPacked = 8;

bool read_as(PyObject* object, bool& number) {
  number = object == Py_True;
  return PyBool_Check(object);
}

bool read_as(PyObject* object, double& number) {
  if (!PyFloat_CheckExact(object)) return false;
  number = PyFloat_AS_DOUBLE(object);
  return true;
}

template <std::signed_integral T>
bool read_as(PyObject* object, T& number) {
  std::int64_t wide = 0;
  if (!PyLong_CheckExact(object) || !read_integer(object, wide)) return false;
  number = static_cast<T>(wide);
  return std::in_range<T>(wide);
}

/// Null if all of `items` have been written. Otherwise none has, and this is the first that is no
/// `T`.
template <class T>
PyObject* write_as(Objects items, const Writer& writer) {
  detail::ByteBuffer& payload = writer.table().payload;
  const std::size_t size = payload.size();
  std::byte* next = detail::write_packed_list(writer, detail::number_of<T>(), items.size()).data();
  if (next == nullptr) return nullptr;  // The table has the error.
  for (PyObject* const item : items) {
    T number{};
    if (!read_as(item, number)) {
      payload.truncate(size);
      detail::WireAccess::cell(writer) = {};
      return item;
    }
    std::memcpy(next, &number, sizeof(T));
    next += sizeof(T);
  }
  return nullptr;
}

/// As the narrowest of these types that they fit. `misfit` is one that the type has to fit.
template <class T, class... Wider>
bool write_integers(Objects items, PyObject* misfit, const Writer& writer) {
  if (T number{}; read_as(misfit, number)) misfit = write_as<T>(items, writer);
  if constexpr (sizeof...(Wider) != 0) {
    if (misfit != nullptr) return write_integers<Wider...>(items, misfit, writer);
  }
  return misfit == nullptr;
}

}  // namespace

bool write_if_numbers(Objects items, const Writer& writer) {
  if (items.size() < kFewestPacked) return false;
  PyObject* const last = items.back();  // The largest, if they count up.
  if (PyFloat_CheckExact(last)) return write_as<double>(items, writer) == nullptr;
  if (PyBool_Check(last)) return write_as<bool>(items, writer) == nullptr;
  return write_integers<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(items, last, writer);
}

void read_numbers(detail::PackedNumbers numbers, PyObject** items) {
  detail::with_type(numbers.type, [&]<class T>(T /*type*/) {
    for (std::size_t i = 0; i < numbers.bytes.size() / sizeof(T); ++i) {
      items[i] = new_number(detail::load_widened<T>(numbers.bytes, i));
      if (items[i] == nullptr) throw nb::python_error();
    }
  });
}

}  // namespace baton::python
