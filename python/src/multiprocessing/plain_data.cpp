#include "python/src/multiprocessing/plain_data.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "python/src/tensor_numpy.hpp"
#include "serialization/src/compact_forms.hpp"

namespace baton::python::mp {
namespace {

constexpr Py_ssize_t kMostBytes = 12 << 10;
constexpr Py_ssize_t kBytesOfAValue = 16;
constexpr Py_ssize_t kMostBytesOfASmallArray = detail::kMaxInlineTensorBytes;
constexpr Py_ssize_t kMostNumbers = 1 << 20;
constexpr int kMostDepth = 16;

bool is_numpy_number(const PyTypeObject& type) {
  constexpr std::array<std::string_view, 4> kNames = {"numpy.float", "numpy.int", "numpy.uint",
                                                      "numpy.bool"};
  const std::string_view name = type.tp_name;
  return (type.tp_flags & Py_TPFLAGS_HEAPTYPE) == 0 &&
         std::ranges::any_of(kNames, [&](auto start) { return name.starts_with(start); });
}

bool is_small_integer(PyObject* object) {
  if (!PyLong_CheckExact(object)) return false;
  int overflow = 0;
  PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0;
}

bool is_float(PyObject* object) { return PyFloat_CheckExact(object); }

class Walk {
 public:
  /// Up to `most_numbers` in lists of nothing else are not counted against the limit.
  explicit Walk(Py_ssize_t most_numbers) : most_numbers_(most_numbers) {}

  [[nodiscard]] std::size_t size() const {
    return (kMostBytes - room_) + (numbers_ * sizeof(double));
  }

  bool is_plain(PyObject* object, int depth) {
    if (!charge(kBytesOfAValue) || depth > kMostDepth) return false;
    if (object == Py_None || PyBool_Check(object) || PyFloat_CheckExact(object)) return true;
    if (PyLong_CheckExact(object)) return is_small_integer(object);
    if (PyUnicode_CheckExact(object)) {
      return charge(PyUnicode_GET_LENGTH(object) * (PyUnicode_IS_ASCII(object) ? 1 : 4));
    }
    if (PyBytes_CheckExact(object)) return charge(PyBytes_GET_SIZE(object));
    if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) return are_plain(object, depth);
    if (PyDict_CheckExact(object)) return are_entries_plain(object, depth);
    return is_numpy_number(*Py_TYPE(object)) || is_plain_array(nb::borrow(object));
  }

  bool has_large_array = false;

 private:
  bool charge(Py_ssize_t bytes) { return (room_ -= bytes) >= 0; }

  bool are_numbers(PyObject* sequence) {
    const std::span items(PySequence_Fast_ITEMS(sequence), PySequence_Fast_GET_SIZE(sequence));
    if (std::ssize(items) > most_numbers_ - numbers_) return false;
    if (!std::ranges::all_of(items, is_small_integer) && !std::ranges::all_of(items, is_float)) {
      return false;
    }
    numbers_ += std::ssize(items);
    return true;
  }

  bool are_plain(PyObject* sequence, int depth) {
    if (are_numbers(sequence)) return true;
    if (PySequence_Fast_GET_SIZE(sequence) * kBytesOfAValue > room_) return false;
    for (Py_ssize_t at = 0; at < PySequence_Fast_GET_SIZE(sequence); ++at) {
      if (!is_plain(nb::borrow(PySequence_Fast_GET_ITEM(sequence, at)).ptr(), depth + 1)) {
        return false;
      }
    }
    return true;
  }

  bool are_entries_plain(PyObject* dict, int depth) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value) != 0;) {
      const auto held = nb::borrow(value);
      if (!is_plain(nb::borrow(key).ptr(), depth + 1) || !is_plain(value, depth + 1)) return false;
    }
    return true;
  }

  bool is_plain_array(nb::handle object) {
    if (!is_ndarray(object)) return false;
    const auto array = read_ndarray(object);
    if (!array) return false;
    const auto bytes = static_cast<Py_ssize_t>(array->layout.nbytes());
    has_large_array |= bytes > kMostBytesOfASmallArray;
    return bytes > kMostBytesOfASmallArray || charge(bytes);
  }

  Py_ssize_t room_ = kMostBytes;
  Py_ssize_t numbers_ = 0;
  Py_ssize_t most_numbers_;
};

}  // namespace

Plainness plainness_of(nb::handle object) {
  Walk walk(0);
  if (!walk.is_plain(object.ptr(), 0)) return Plainness::other;
  return walk.has_large_array ? Plainness::plain_with_large_arrays : Plainness::plain;
}

std::size_t plain_size_of(nb::handle object) {
  Walk walk(kMostNumbers);
  return walk.is_plain(object.ptr(), 0) && !walk.has_large_array ? walk.size() : 0;
}

}  // namespace baton::python::mp
