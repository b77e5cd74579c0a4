#include "python/src/payload_strings.hpp"

#include <array>
#include <cstdint>
#include <cstring>

#include "python/src/gil.hpp"
#include "python/src/node.hpp"
#include "python/src/payload_forms.hpp"

namespace baton::python {
namespace {

constexpr int kRememberedBits = 9;
constexpr std::size_t kShortestInPool = std::size_t{32} << 10;
/// Getting the GIL back can take milliseconds, so shorter copies keep it.
constexpr std::size_t kLongCopyBytes = std::size_t{4} << 20;

/// Short text as its size and its two ends, which may overlap and leave nothing out.
struct ShortText {
  static constexpr std::size_t kMostBytes = 2 * sizeof(std::uint64_t);

  static ShortText of(std::string_view text) {
    if (text.size() >= sizeof(std::uint64_t)) return with_ends<std::uint64_t>(text);
    if (text.size() >= sizeof(std::uint32_t)) return with_ends<std::uint32_t>(text);
    if (text.size() >= sizeof(std::uint16_t)) return with_ends<std::uint16_t>(text);
    return with_ends<std::uint8_t>(text);
  }

  template <class End>
  static ShortText with_ends(std::string_view text) {
    End first = 0;
    End last = 0;
    std::memcpy(&first, &text.front(), sizeof(End));
    std::memcpy(&last, text.data() + text.size() - sizeof(End), sizeof(End));
    return {first, last, text.size()};
  }

  [[nodiscard]] std::size_t place() const {
    return (((first * kGoldenRatio) + last + size) * kGoldenRatio) >> (64 - kRememberedBits);
  }
  bool operator==(const ShortText&) const = default;

  std::uint64_t first;
  std::uint64_t last;
  std::size_t size;
};

struct RecentText {
  ShortText text;
  PyObject* object;
};

nb::object decode_utf8(std::string_view utf8) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it has the size.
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
  static std::array<RecentText, 1 << kRememberedBits> recents{};
  if (utf8.empty() || utf8.size() > ShortText::kMostBytes) return decode_utf8(utf8);
  const ShortText text = ShortText::of(utf8);
  RecentText& recent = recents[text.place()];
  if (recent.text == text) return nb::borrow(recent.object);
  nb::object made = decode_utf8(utf8);
  Py_XDECREF(std::exchange(recent, {text, made.inc_ref().ptr()}).object);
  return made;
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
