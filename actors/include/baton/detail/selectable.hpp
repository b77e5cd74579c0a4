#pragma once

#include <memory>

namespace baton::detail {

class Runtime;
class Waker;

/// A future or a receiver, as `select` waits for it. This base is one that is ready for good: its
/// failure is for the call that reads it to report.
class Selectable {
 public:
  Selectable() = default;
  Selectable(const Selectable&) = delete;
  Selectable& operator=(const Selectable&) = delete;
  virtual ~Selectable() = default;

  /// Null only if it is ready for good.
  [[nodiscard]] virtual Runtime* runtime() const { return nullptr; }
  [[nodiscard]] virtual bool is_ready() { return true; }
  /// Whether it gives one result, and no more.
  [[nodiscard]] virtual bool is_single() const { return false; }
  /// Wakes `waker` once, when it may have become ready. Look once more afterwards.
  virtual void add_waker(const std::shared_ptr<Waker>& /*waker*/) {}
  virtual void remove_waker(const Waker& /*waker*/) {}
};

/// Null for a future that has given its reply.
using SelectablePtr = std::shared_ptr<Selectable>;

}  // namespace baton::detail
