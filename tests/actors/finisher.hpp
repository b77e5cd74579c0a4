#pragma once

#include <baton/channel.hpp>

#include "tests/actors/cast.hpp"

// The actors of the tests of an orderly end.

namespace baton::test {

/// A count that any process adds to, and that outlasts them all.
struct Tally {
  static Tally make(const Node& node) { return {Gate::make(node)}; }

  void add() const { ++words.flag(0); }
  [[nodiscard]] int count() const { return words.flag(0); }

  Gate words;
};
BATON_MESSAGE(Tally, words)

struct Bounce {
  Recipient<Bounce> to;
  int hops;
};
BATON_MESSAGE(Bounce, to, hops)

struct Repeat {};
BATON_MESSAGE(Repeat)

struct FlushTo {
  Recipient<int> to;
  int count;
};
BATON_MESSAGE(FlushTo, to, count)

struct Defer {
  enum class To : std::uint8_t { thread, timer, nothing };
  To to;
};
BATON_MESSAGE(Defer, to)

/// Adds to the tally in a callback: once for an error, and twice for a reply.
struct HearFrom {
  Recipient<Defer, int> other;
  Defer request;
};
BATON_MESSAGE(HearFrom, other, request)

/// Returns the future of that ask.
struct Forward {
  Recipient<Defer, int> other;
  Defer request;
};
BATON_MESSAGE(Forward, other, request)

class Finisher {
 public:
  using Accepts = Messages<int, Bounce, Repeat, FlushTo, Defer, HearFrom, Forward>;

  explicit Finisher(Tally tally, int pause_in_us = 500)
      : tally_(std::move(tally)), pause_(pause_in_us) {}

  void handle(int /*number*/) const {
    std::this_thread::sleep_for(pause_);
    tally_.add();
  }
  void handle(const Bounce& ball, Context& context) const {
    handle(0);
    if (ball.hops != 0) context.tell(ball.to, Bounce{context.self<Finisher>(), ball.hops - 1});
  }
  void handle(Repeat again, Context& context) {
    context.after(0s, [this, again](Context& later) { handle(again, later); });
    context.after(1h, [] {});
  }
  void handle(FlushTo order) { flush_ = std::move(order); }
  Future<int> handle(Defer request, Context& context) {
    auto deferred = context.defer<int>();
    promise_ = std::move(deferred.promise);
    if (request.to == Defer::To::timer) context.after(300ms, [this] { promise_.reply(1); });
    if (request.to == Defer::To::thread) {
      thread_ = std::jthread([this] {
        std::this_thread::sleep_for(300ms);
        promise_.reply(1);
      });
    }
    return std::move(deferred.future);
  }
  void handle(const HearFrom& order, Context& context) const {
    context.then(order.other.ask(order.request), [this](const Result<int>& reply) {
      tally_.add();
      if (reply.is_ok()) tally_.add();
    });
  }
  Future<int> handle(const Forward& order) const { return order.other.ask(order.request); }

  void on_stop(Context& context) {
    for (int sent = 0; flush_ && sent < flush_->count; ++sent) context.tell(flush_->to, sent);
  }

 private:
  Tally tally_;
  std::chrono::microseconds pause_;
  std::optional<FlushTo> flush_;
  Promise<int> promise_;
  std::jthread thread_;
};

/// Takes its first item only after longer than a hurried node would wait.
struct SlowReader {
  using Accepts = Messages<Receiver<int>, Recall>;

  void handle(Receiver<int> receiver) {
    std::this_thread::sleep_for(1500ms);
    while (receiver.recv().is_ok()) ++count;
  }
  [[nodiscard]] int handle(Recall /*message*/) const { return count; }

  int count = 0;
};

}  // namespace baton::test
