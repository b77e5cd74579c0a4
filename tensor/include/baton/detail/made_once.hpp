#pragma once

#include <atomic>
#include <memory>

namespace baton::detail {

template <class Make, class Made>
[[gnu::noinline]] const Made& make_first(Make make, std::atomic<const Made*>& kept) {
  const Made* first = nullptr;
  auto made = std::make_unique<const Made>(make());
  return kept.compare_exchange_strong(first, made.get()) ? *made.release() : *first;
}

/// What the lambda `make` gives, kept from the first call and never destroyed.
///
/// A local `static` would take a lock while it is made, and a child that is forked just then would
/// wait at that lock for good. Here threads that race each make one, and the first is kept.
template <class Make>
const auto& made_once(Make make) {
  using Made = decltype(make());
  static constinit std::atomic<const Made*> kept{nullptr};
  const Made* first = kept.load();
  if (first != nullptr) [[likely]] {
    return *first;
  }
  return make_first(make, kept);
}

}  // namespace baton::detail
