#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace baton::detail {

/// How many tells the outboxes of a spawned process hold, by the name of their receiver. It is in
/// the memory of the link to its parent, which reports them as lost if the process dies.
struct UnsentTells {
  struct Entry {
    [[nodiscard]] std::string_view name() const noexcept {
      return {text.begin(), std::ranges::find(text, '\0')};
    }

    std::atomic<std::uint32_t> count;
    std::array<char, 124> text;
  };

  /// For one thread at a time. The last entry is for all the names that find no other.
  [[nodiscard]] std::atomic<std::uint32_t>& count_for(std::string_view name) noexcept {
    name = name.substr(0, sizeof(Entry::text));
    auto* const entry = std::find_if(entries.begin(), entries.end() - 1, [&](const Entry& each) {
      return each.name() == name || each.name().empty();
    });
    if (entry == &entries.back()) name = "other actors";
    std::ranges::copy(name, entry->text.begin());
    return entry->count;
  }

  std::array<Entry, 64> entries;
};

}  // namespace baton::detail
