#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "baton/detail/reader.hpp"
#include "baton/detail/small_vector.hpp"

// A list, dict, tuple or record that is in a message more than once is written out in each place,
// since C++ has no use for a reference to another place. Each has the label `kRepeatPrefix` and one
// number, by which Python makes one object of them.

namespace baton::python {

namespace nb = nanobind;

/// The containers of a message that something besides their parent refers to.
class MetContainers {
 public:
  struct Entry {
    nb::object object;             ///< Held, so that no other gets its address.
    std::size_t bytes = SIZE_MAX;  ///< Its encoded size. One that is inside itself has none.
    bool is_repeated = false;
  };

  [[nodiscard]] std::optional<std::size_t> find(nb::handle object) const;
  std::size_t add(nb::handle object);
  Entry& operator[](std::size_t index) { return entries_[index]; }

  void mark_repeated(std::size_t index) { has_repeats_ = entries_[index].is_repeated = true; }
  [[nodiscard]] bool has_repeats() const { return has_repeats_; }

 private:
  static constexpr std::size_t kSearched = 16;

  /// The place in `places_` that has `object`, or else is free for it.
  [[nodiscard]] std::size_t place_of(nb::handle object) const;

  detail::SmallVector<Entry, kSearched> entries_;
  // A hash table of each entry's index plus one, once there are too many to search.
  std::vector<std::uint32_t> places_;
  bool has_repeats_ = false;
};

/// Whether two values with one number may be made one object. C++ may have changed one of them, or
/// taken them from two messages. Arrays are told apart by their own labels.
bool are_repeats(const detail::Reader& first, const detail::Reader& second);

}  // namespace baton::python
