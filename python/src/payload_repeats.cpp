#include "python/src/payload_repeats.hpp"

#include <algorithm>
#include <bit>

#include "python/src/payload_forms.hpp"
#include "serialization/src/wire_access.hpp"

namespace baton::python {
namespace {

using detail::Reader;
using detail::WireAccess;
using detail::WireKind;

bool have_repeats(const detail::Items& first, const detail::Items& second) {
  if (first.size() != second.size() || first.names() != second.names()) return false;
  for (std::size_t i = 0; i < first.size(); ++i) {
    if (!are_repeats(first[i], second[i])) return false;
  }
  return true;
}

}  // namespace

std::size_t MetContainers::place_of(nb::handle object) const {
  const std::size_t mask = places_.size() - 1;
  std::size_t place = (std::bit_cast<std::uintptr_t>(object.ptr()) * kGoldenRatio) >> 32;
  for (;; ++place) {
    const std::uint32_t number = places_[place & mask];
    if (number == 0 || entries_[number - 1].object.is(object)) return place & mask;
  }
}

std::optional<std::size_t> MetContainers::find(nb::handle object) const {
  if (!places_.empty()) {
    const std::uint32_t number = places_[place_of(object)];
    return number != 0 ? std::optional<std::size_t>(number - 1) : std::nullopt;
  }
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].object.is(object)) return index;
  }
  return std::nullopt;
}

std::size_t MetContainers::add(nb::handle object) {
  const std::size_t index = entries_.size();
  entries_.push_back({.object = nb::borrow(object)});
  if (index < kSearched) return index;
  std::size_t next = index;
  if (2 * index >= places_.size()) {
    places_.assign(8 * std::bit_floor(index), 0);
    next = 0;
  }
  for (; next <= index; ++next) {
    places_[place_of(entries_[next].object)] = static_cast<std::uint32_t>(next + 1);
  }
  return index;
}

bool are_repeats(const Reader& first, const Reader& second) {
  if (first.kind() != second.kind()) return false;
  if (const auto items = items_in(first)) return have_repeats(*items, items_in(second).value());
  switch (first.kind()) {
    case WireKind::text:
      return first.text().unwrap() == second.text().unwrap();
    case WireKind::bytes:
      return std::ranges::equal(first.bytes().unwrap(), second.bytes().unwrap());
    case WireKind::numbers: {
      const auto one = first.packed().unwrap();
      const auto other = second.packed().unwrap();
      return one.type == other.type && std::ranges::equal(one.bytes, other.bytes);
    }
    case WireKind::alternative: {
      const auto one = first.alternative().unwrap();
      const auto other = second.alternative().unwrap();
      return one.name == other.name && are_repeats(one.value, other.value);
    }
    case WireKind::tensor:
    case WireKind::reference:
      return true;
    default:
      return WireAccess::cell(first).word == WireAccess::cell(second).word;
  }
}

}  // namespace baton::python
