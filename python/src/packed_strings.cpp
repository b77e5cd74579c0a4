#include "python/src/packed_strings.hpp"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "patterns/src/replay/packed_strings.hpp"
#include "python/src/gil.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/payload_strings.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_snapshot.hpp"

namespace baton::python {
namespace {

using StringKind = detail::replay::Kind;

/// A shorter string is copied several times for less than two blocks cost.
constexpr std::size_t kShortestPacked = 4096;

std::optional<StringKind> kind_of_object(nb::handle object) {
  PyObject* const raw = object.ptr();
  if (PyBytes_Check(raw) || PyByteArray_Check(raw)) return StringKind::bytes;
  if (PyUnicode_CheckExact(raw)) return StringKind::text;
  // An enum has a form of its own, in which it can be a key.
  const bool is_text = PyUnicode_Check(raw) && !nb::hasattr(object, Forms::get().member_value);
  return is_text ? std::optional(StringKind::text) : std::nullopt;
}

/// `surrogatepass` keeps any `str`. What it cannot decode is from `surrogateescape`, or from C++.
nb::object text_from(std::string_view bytes) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it has the size.
  PyObject* const text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogatepass");
  if (text != nullptr) return nb::steal(text);
  PyErr_Clear();
  return text_of(bytes);
}

struct HeldString {
  explicit HeldString(nb::handle string) : holder(nb::borrow(string)) {
    if (PyUnicode_Check(string.ptr())) {
      if (PyUnicode_IS_COMPACT_ASCII(string.ptr())) {
        bytes = ascii_in(string.ptr());
        return;
      }
      holder = checked(PyUnicode_AsEncodedString(string.ptr(), "utf-8", "surrogatepass"));
    } else if (PyByteArray_Check(string.ptr())) {
      holder = checked(PyBytes_FromObject(string.ptr()));
    }
    bytes = bytes_in(holder);
  }

  nb::object holder;
  std::string_view bytes;
};

/// Whether a message carries it as it is, and `text_from` would give it back.
bool is_short_and_plain(nb::handle string) {
  if (PyBytes_CheckExact(string.ptr())) return bytes_in(string).size() < kShortestPacked;
  if (!PyUnicode_CheckExact(string.ptr()) || nb::len(string) >= kShortestPacked) return false;
  nb::object escaped;
  const auto bytes = utf8_of(string, escaped);
  return bytes && (!escaped || text_from(*bytes).equal(string));
}

TensorMut pool_tensor(DType dtype, Shape shape, Timeout timeout) {
  auto layout = detail::Layout::contiguous(dtype, shape).unwrap();
  auto block = layout.numel() == 0 ? StorageRef() : allocate(layout.nbytes(), cpu(), timeout);
  return detail::TensorAccess::make<TensorMut>(std::move(block), std::move(layout));
}

Value pack_held(StringKind kind, std::span<const HeldString> strings, Shape shape,
                Timeout timeout) {
  std::int64_t size = 0;
  for (const HeldString& string : strings) size += std::ssize(string.bytes);
  TensorMut bytes = pool_tensor(DType::u8, {size}, timeout);
  TensorMut lengths = pool_tensor(DType::i64, shape, timeout);
  auto* next = static_cast<char*>(bytes.data());
  auto* length = static_cast<std::int64_t*>(lengths.data());
  for (const HeldString& string : strings) {
    next = std::ranges::copy(string.bytes, next).out;
    *length++ = std::ssize(string.bytes);
  }
  count_snapshot(size);
  return detail::replay::pack_strings(kind, std::move(bytes).freeze(), std::move(lengths).freeze());
}

/// Invalid unless it is a list, a tuple, or an array with one dimension that may hold strings.
nb::object items_that_may_be_strings(nb::handle object) {
  if (PyList_CheckExact(object.ptr()) || PyTuple_CheckExact(object.ptr()))
    return nb::borrow(object);
  if (!is_ndarray(object) || read_ndarray(object)) return {};
  return nb::cast<int>(object.attr("ndim")) == 1 ? object.attr("tolist")() : nb::object();
}

nb::object nested_objects(StringKind kind, Shape shape, const std::span<const std::byte>*& next) {
  if (shape.empty()) {
    const std::string_view bytes(reinterpret_cast<const char*>(next->data()), next->size());
    ++next;
    return kind == StringKind::text ? text_from(bytes) : nb::bytes(bytes.data(), bytes.size());
  }
  nb::list list;
  for (std::int64_t index = 0; index < shape[0]; ++index) {
    list.append(nested_objects(kind, shape.subspan(1), next));
  }
  return list;
}

}  // namespace

std::optional<Value> pack_if_strings(nb::handle object, bool is_stacked, Timeout timeout) {
  if (const auto kind = kind_of_object(object)) {
    if (is_short_and_plain(object)) return std::nullopt;
    const HeldString string(object);
    return pack_held(*kind, {&string, 1}, {}, timeout);
  }
  const nb::object items = is_stacked ? items_that_may_be_strings(object) : nb::object();
  if (!items) return std::nullopt;
  std::optional<StringKind> kind;
  std::vector<HeldString> strings;
  for (const nb::handle item : items) {
    const auto found = kind_of_object(item);
    if (!found || found != kind.value_or(*found)) return std::nullopt;
    kind = found;
    strings.emplace_back(item);
  }
  if (!kind) return std::nullopt;
  return pack_held(*kind, strings, {std::ssize(strings)}, timeout);
}

nb::object unpack_strings(const Value& packed) {
  const auto found = detail::replay::PackedStrings::in(packed).unwrap();
  const auto* next = found.strings.data();
  return nested_objects(detail::replay::kind_of_string(packed).value_or(StringKind::bytes),
                        found.shape, next);
}

}  // namespace baton::python
