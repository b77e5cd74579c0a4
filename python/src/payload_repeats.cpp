#include "python/src/payload_repeats.hpp"

#include <algorithm>
#include <bit>
#include <concepts>
#include <string>

namespace baton::python {
namespace {

template <class T>
bool have_equal_contents(const T& first, const T& second) {
  if constexpr (std::same_as<T, Value::List>) {
    return std::ranges::equal(first, second, are_repeats);
  } else if constexpr (std::same_as<T, Value::Map>) {
    return std::ranges::equal(first, second, [](const auto& one, const auto& other) {
      return are_repeats(one.first, other.first) && are_repeats(one.second, other.second);
    });
  } else if constexpr (std::same_as<T, Value::Record>) {
    return first.name == second.name &&
           std::ranges::equal(first.fields, second.fields, [](const auto& one, const auto& other) {
             return one.first == other.first && are_repeats(one.second, other.second);
           });
  } else if constexpr (std::same_as<T, Value::Alternative>) {
    return first.name == second.name && first.value && second.value &&
           are_repeats(*first.value, *second.value);
  } else if constexpr (std::same_as<T, double>) {
    return std::bit_cast<std::uint64_t>(first) == std::bit_cast<std::uint64_t>(second);
  } else if constexpr (std::integral<T> || detail::OneOf<T, std::string, Value::Bytes>) {
    return first == second;
  } else {
    return !std::same_as<T, Value::Numbers>;  // Which only C++ writes.
  }
}

}  // namespace

std::optional<std::size_t> MetContainers::find(nb::handle object) const {
  for (std::size_t index = 0; index < std::min(entries_.size(), kSearched); ++index) {
    if (entries_[index].object.is(object)) return index;
  }
  const auto found = indices_.find(object.ptr());
  if (found == indices_.end()) return std::nullopt;
  return found->second;
}

std::size_t MetContainers::add(nb::handle object) {
  const std::size_t index = entries_.size();
  entries_.push_back({.object = nb::borrow(object)});
  if (index >= kSearched) indices_.emplace(object.ptr(), index);
  return index;
}

bool MetContainers::has_repeats() const {
  return std::ranges::any_of(entries_, &Entry::is_repeated);
}

bool are_repeats(const Value& first, const Value& second) {
  return first.visit([&]<class T>(const T& held) {
    const T* const other = second.get_if<T>();
    return other != nullptr && have_equal_contents(held, *other);
  });
}

}  // namespace baton::python
