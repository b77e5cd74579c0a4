#pragma once

#include <memory>

namespace baton::detail {

class Actor;

/// Counts a deferred reply as its actor's unfinished work. Let go of it, on any thread, once the
/// reply is on its way.
class OpenPromise {
 public:
  OpenPromise() = default;
  /// On that actor's thread.
  explicit OpenPromise(Actor& maker);
  OpenPromise(OpenPromise&&) noexcept = default;
  OpenPromise& operator=(OpenPromise other) noexcept {
    maker_.swap(other.maker_);
    return *this;
  }
  ~OpenPromise() {
    if (maker_) settle();
  }

 private:
  void settle() noexcept;

  std::shared_ptr<Actor> maker_;
};

}  // namespace baton::detail
