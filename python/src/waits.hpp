#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "actors/src/binding/binding.hpp"

// How an event loop hears that a wait is over.

namespace baton::python {

/// Python's handle to one. The core must not share a Python object, whose release needs the GIL.
class ReadyFdHandle {
 public:
  ReadyFdHandle() { native->open().unwrap(); }

  /// What posts `token`. It is the same for as long as a notifier keeps it, so that waits which are
  /// given up leave one behind, and not one each.
  std::shared_ptr<detail::Waker> waker(std::uint64_t token);

  std::shared_ptr<detail::ReadyFd> native = std::make_shared<detail::ReadyFd>();

 private:
  std::unordered_map<std::uint64_t, std::weak_ptr<detail::Waker>> wakers_;
  std::size_t prune_at_ = 0;
};

}  // namespace baton::python
