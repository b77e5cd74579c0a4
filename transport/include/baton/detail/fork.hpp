#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "baton/error.hpp"

namespace baton::detail {

/// Remembers the process in which an object was made. In a forked child the object is inherited:
/// its threads are gone, its locks may be held for good, and it must do nothing.
class Generation {
 public:
  [[nodiscard]] bool inherited() const noexcept { return born_ != current(); }

  /// What an inherited object answers when it is used.
  static Error error();

 private:
  friend class DescriptorTable;

  // Relaxed: it changes only in a child that has one thread.
  static std::uint32_t current() noexcept { return count.load(std::memory_order_relaxed); }

  static inline std::atomic<std::uint32_t> count{0};
  std::uint32_t born_ = current();
};

/// Access to the list of descriptors that a forked child closes, so that it cannot hide its
/// parent's death. No fork happens while one exists, so open or close a descriptor inside it.
class DescriptorTable {
 public:
  DescriptorTable();

  void add(int fd);
  void remove(int fd) noexcept;
  /// Leaves `fd` open in the child of the next fork, which has to `add` it again.
  void spare(int fd) noexcept;
  [[nodiscard]] bool is_spared(int fd) const noexcept;

 private:
  struct State;
  static State& state();

  State& state_;
  std::scoped_lock<std::mutex> lock_;
};

}  // namespace baton::detail
