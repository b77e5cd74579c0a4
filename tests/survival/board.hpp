#pragma once

#include <fcntl.h>

#include "transport/src/os/shared_memory.hpp"

namespace baton::test {

/// A `T`, at first all zero, that a test shares with the processes that it spawns. It owes nothing
/// to links or the ledger, and what a process wrote stays there when it is killed.
template <class T>
class Board {
 public:
  Board()
      : memory_(detail::create_shared_memory("board", sizeof(T)).unwrap()),
        mapping_(detail::Mapping::map(memory_, sizeof(T)).unwrap()) {
    ::fcntl(memory_.get(), F_SETFD, 0);
  }

  /// The board with that `descriptor()`, in a spawned process. It lasts as long as the process.
  static T& inherit(int descriptor) {
    static const auto kMapping = [&] {
      const auto memory = detail::Fd::open("find the board", [&] { return descriptor; }).unwrap();
      return detail::Mapping::map(memory, sizeof(T)).unwrap();
    }();
    return kMapping.template at<T>(0);
  }

  [[nodiscard]] int descriptor() const { return memory_.get(); }
  T* operator->() const { return &mapping_.at<T>(0); }

 private:
  detail::Fd memory_;
  detail::Mapping mapping_;
};

}  // namespace baton::test
