#include "python/src/payload_strings.hpp"

#include <array>
#include <cstdint>
#include <cstring>

#include "python/src/gil.hpp"
#include "python/src/node.hpp"
#include "python/src/payload_forms.hpp"

namespace baton::python {
namespace {

constexpr std::size_t kLongestRemembered = 32;
constexpr int kRememberedBits = 10;
constexpr std::size_t kShortestInPool = std::size_t{32} << 10;
/// Getting the GIL back can take milliseconds, so shorter copies keep it.
constexpr std::size_t kLongCopyBytes = std::size_t{4} << 20;

template <class T>
std::uint64_t ends_of(std::string_view text) {
  T first = 0;
  T last = 0;
  std::memcpy(&first, text.data(), sizeof(T));
  std::memcpy(&last, text.data() + text.size() - sizeof(T), sizeof(T));
  return (std::uint64_t{first} * kGoldenRatio) ^ last;
}

/// The place of the one recent string that may be `text`, which is not empty. All are ASCII.
PyObject*& recent_like(std::string_view text) {
  static std::array<PyObject*, 1 << kRememberedBits> recent{};
  std::uint64_t hash = text.size();
  if (text.size() >= sizeof(std::uint64_t)) {
    hash += ends_of<std::uint64_t>(text);
  } else if (text.size() >= sizeof(std::uint32_t)) {
    hash += ends_of<std::uint32_t>(text);
  } else {
    hash += text.size() == 1 ? ends_of<std::uint8_t>(text) : ends_of<std::uint16_t>(text);
  }
  return recent[(hash * kGoldenRatio) >> (64 - kRememberedBits)];
}

nb::object decode_utf8(std::string_view utf8) {
  return checked(PyUnicode_DecodeUTF8(utf8.data(), std::ssize(utf8), "surrogateescape"));
}

}  // namespace

std::optional<std::string_view> utf8_of(nb::handle text, nb::object& holder) {
  Py_ssize_t size = 0;
  if (const char* const utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    return std::string_view(utf8, size);
  }
  PyErr_Clear();
  holder = nb::steal(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  PyErr_Clear();
  if (!holder || !decode_utf8(bytes_in(holder)).equal(text)) return std::nullopt;
  return bytes_in(holder);
}

nb::object text_of(std::string_view utf8) {
  if (utf8.empty() || utf8.size() > kLongestRemembered) return decode_utf8(utf8);
  PyObject*& recent = recent_like(utf8);
  if (recent != nullptr && ascii_in(recent) == utf8) return nb::borrow(recent);
  nb::object text = decode_utf8(utf8);
  if (PyUnicode_IS_COMPACT_ASCII(text.ptr())) {
    Py_XDECREF(std::exchange(recent, text.inc_ref().ptr()));
  }
  return text;
}

detail::StorageRef copy_if_long(std::string_view bytes) {
  if (bytes.size() < kShortestInPool) return {};
  const Node node = this_node();
  auto& ledger = detail::NodeAccess::core(node).transport().ledger();
  // A message that is not read holds its copy, and those must leave room for arrays and replies.
  if (ledger.usage().bytes + bytes.size() > ledger.budget() / 2) return {};
  StorageRef block = ledger.try_allocate(bytes.size()).unwrap_or(StorageRef());
  if (!block) return {};
  const auto copy = [&] { std::memcpy(block->data(), bytes.data(), bytes.size()); };
  bytes.size() < kLongCopyBytes ? copy() : without_gil(copy);
  return block;
}

}  // namespace baton::python
