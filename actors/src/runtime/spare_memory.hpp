#pragma once

#include <cstddef>
#include <new>
#include <utility>

namespace baton::detail {

/// Memory for a `T`, which each thread keeps from those that it destroys for the next that it
/// makes. It keeps one, unless it makes them in larger batches than `malloc` keeps. Otherwise a
/// thread that destroys more than it makes would slowly gather hundreds that it never uses.
template <class T>
class SpareMemory {
 public:
  static void* take() {
    if (spares.first == nullptr) return ::operator new(sizeof(T));
    --spares.count;
    return std::exchange(spares.first, spares.first->next);
  }

  static void note_batch(std::size_t size) noexcept {
    constexpr std::size_t kKeptByMalloc = 7;
    if (size > kKeptByMalloc) spares.has_batches = true;
  }

  static void give_back(void* memory) noexcept {
    if (spares.count >= kMost || (spares.count != 0 && !spares.has_batches))
      return ::operator delete(memory);
    if (!spares.has_closer) [[unlikely]] {
      thread_local const Closer kCloser;
      spares.has_closer = true;
    }
    ++spares.count;
    spares.first = ::new (memory) Spare{spares.first};
  }

 private:
#ifdef BATON_SANITIZED
  static constexpr std::size_t kMost = 0;  // Reuse would hide a use after free.
#else
  static constexpr std::size_t kMost = 256;
#endif

  struct Spare {
    Spare* next;
  };

  /// It has no destructor, because a `T` may be destroyed at any point of the thread's exit.
  struct List {
    Spare* first;
    std::size_t count;
    bool has_closer;
    bool has_batches;
  };

  struct Closer {
    Closer() = default;
    Closer(const Closer&) = delete;
    Closer& operator=(const Closer&) = delete;
    ~Closer() {
      while (spares.first != nullptr) ::operator delete(take());
      spares.count = kMost;
    }
  };

  static inline constinit thread_local List spares{nullptr, 0, false, false};
};

/// For `std::allocate_shared`, which asks for one object at a time.
template <class T>
struct SpareAllocator {
  using value_type = T;

  SpareAllocator() = default;
  template <class Other>
  explicit SpareAllocator(SpareAllocator<Other> /*other*/) noexcept {}

  static T* allocate(std::size_t /*one*/) { return static_cast<T*>(SpareMemory<T>::take()); }
  static void deallocate(T* memory, std::size_t /*one*/) noexcept {
    SpareMemory<T>::give_back(memory);
  }
  friend bool operator==(SpareAllocator /*left*/, SpareAllocator /*right*/) { return true; }
};

}  // namespace baton::detail
