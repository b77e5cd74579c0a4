#pragma once

#include <baton/context.hpp>
#include <chrono>
#include <vector>

#include "tests/survival/marked.hpp"

namespace baton::test {

/// Only a hang takes this long.
inline constexpr std::chrono::seconds kPatience{30};

/// Has an actor allocate and overwrite all that its pool will give. The pool had better be small.
struct Scribble {};
BATON_MESSAGE(Scribble)

/// Has it check every tensor that it holds.
struct Audit {};
BATON_MESSAGE(Audit)

/// Has it drop them.
struct Drop {};
BATON_MESSAGE(Drop)

struct Report {
  std::int32_t pid = 0;
  std::int64_t held = 0;
  std::int64_t damaged = 0;
  std::uint64_t live_blocks = 0;
  std::uint64_t borrowed_blocks = 0;
  std::uint64_t pinned_bytes = 0;
  std::uint64_t bytes_copied = 0;

  [[nodiscard]] bool is_clean() const {
    return live_blocks == 0 && borrowed_blocks == 0 && pinned_bytes == 0;
  }
};
BATON_MESSAGE(Report, pid, held, damaged, live_blocks, borrowed_blocks, pinned_bytes, bytes_copied)
std::ostream& operator<<(std::ostream& out, const Report& report);

/// The part that all of these tests' actors have in common.
class Holdings {
 public:
  void handle(Scribble, Context& context);
  Report handle(Audit, Context& context);
  void handle(Drop) { held.clear(); }

  std::vector<Marked> held;
};

}  // namespace baton::test
