#pragma once

#include <memory>

namespace baton::detail {

class Actor;
class ReplySlot;

/// Counts a reply that is to be passed on as unfinished work of the calling thread's actor, if that
/// is its process's own: the way back ends with the process. Let go of it, on any thread, once the
/// reply is on its way.
class OpenForward {
 public:
  explicit OpenForward(const ReplySlot& awaited);
  OpenForward(OpenForward&&) noexcept = default;
  OpenForward& operator=(OpenForward&&) = delete;
  ~OpenForward();

 private:
  std::shared_ptr<Actor> actor_;
};

}  // namespace baton::detail
