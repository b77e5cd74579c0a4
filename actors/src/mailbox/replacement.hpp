#pragma once

#include <atomic>
#include <memory>

#include "baton/result.hpp"

namespace baton::detail {

/// What a forked child uses in the place of an object that it has inherited. It is made once, and
/// has no lock, which a further fork could leave held: threads that race each make one.
template <class T>
class Replacement {
 public:
  Replacement() = default;
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() { const std::unique_ptr<T> owned(get()); }

  /// Null until it is made.
  [[nodiscard]] T* get() const noexcept { return kept_; }

  /// `make` gives a `Result<std::unique_ptr<T>>`.
  template <class Make>
  Result<T*> get_or_make(Make make) {
    T* first = get();
    if (first != nullptr) return first;
    auto made = make();
    if (made.is_ok() && kept_.compare_exchange_strong(first, made->get())) return made->release();
    if (T* const faster = get()) return faster;
    return std::move(made).error();
  }

 private:
  std::atomic<T*> kept_{nullptr};
};

}  // namespace baton::detail
