#pragma once

#include <memory>

#include "python/src/invocation.hpp"

namespace baton::python {

/// An invocation that takes up one of its actor's slots, and goes on beside others: as a task of
/// the actor's loop, or on one of its threads. A reply is sent from there. An exception is dealt
/// with on the actor's own thread, like that of any other method. All of it needs the GIL.
class ConcurrentCall : public std::enable_shared_from_this<ConcurrentCall> {
 public:
  /// On the thread of `actor`, which has a free slot. The rest is as for `Invocation::run`.
  static void start(detail::Actor& actor, nb::handle runner, nb::handle method,
                    nb::object arguments, Request request, detail::Responder& unanswered,
                    bool is_asked);

  /// For its task, once the invocation has its result, or the exception if it `has_raised`.
  void finish(bool has_raised);

  ConcurrentCall(detail::Actor& actor, nb::handle runner, nb::object arguments, Request request,
                 bool is_asked);

 private:
  using Part = detail::UniqueFunction<void(detail::Handling&)>;

  void keep_in_hand(detail::Handling::Place place);
  void start_task();
  void start_on_thread(nb::handle method);
  /// Both give what is left for the actor's own thread.
  Part call_here(nb::handle method);
  Part conclude(bool has_raised);

  std::shared_ptr<detail::Actor> actor_;
  detail::HandlingPtr handling_;
  Invocation invocation_;
};

}  // namespace baton::python
