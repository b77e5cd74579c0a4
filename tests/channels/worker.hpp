#pragma once

#include <gmock/gmock.h>
#include <poll.h>
#include <unistd.h>

#include <baton/broadcast.hpp>
#include <baton/channel.hpp>
#include <baton/oneshot.hpp>
#include <baton/testing.hpp>
#include <baton/watch.hpp>
#include <baton/work_queue.hpp>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <vector>

#include "tests/support/fails_with.hpp"
#include "tests/support/support.hpp"

// The other side of the channels under test.

namespace baton::test {

using Number = std::int64_t;
using Numbers = std::vector<Number>;

inline constexpr std::chrono::seconds kPatience{30};
inline constexpr std::chrono::milliseconds kBriefly{5};

inline Numbers numbers(Number from, Number count) {
  Numbers all(count);
  std::iota(all.begin(), all.end(), from);
  return all;
}

template <class T>
void drop(T& value) {
  [[maybe_unused]] const T dropped = std::move(value);
}

/// The kind of a result's error. Empty for a success.
template <class T, class E>
std::optional<ErrorKind> kind_of(const Result<T, E>& result) {
  return result.is_ok() ? std::nullopt : std::optional(result.error().kind());
}

Tensor filled(const Node& node, Number value, std::int64_t size = 4);
Number first_of(const Tensor& tensor);
bool is_readable(int fd, std::chrono::milliseconds patience);
/// All up to the close. Throws if that does not come.
Numbers drain(Receiver<Number>& receiver);
Numbers drain(const WorkReceiver<Number>& receiver);

/// Sends `count` numbers. The reply says how many it could.
struct Produce {
  Sender<Number> to;
  Number from;
  Number count;
};
BATON_MESSAGE(Produce, to, from, count);

struct ProduceTensors {
  Sender<Tensor> to;
  Number count;
};
BATON_MESSAGE(ProduceTensors, to, count);

/// Receives `count` numbers, and hands the receiver back.
struct Take {
  Receiver<Number> from;
  Number count;
};
BATON_MESSAGE(Take, from, count);

struct Taken {
  Numbers numbers;
  Receiver<Number> rest;
};
BATON_MESSAGE(Taken, numbers, rest);

/// Receives all, waiting only in `poll`.
struct Poll {
  Receiver<Number> from;
};
BATON_MESSAGE(Poll, from);

/// Takes one number, closes the channel, and takes the rest.
struct Close {
  Receiver<Number> from;
};
BATON_MESSAGE(Close, from);

/// Makes a channel, fills it, and replies with the receiver.
struct Make {
  Number count;
};
BATON_MESSAGE(Make, count);

/// Keeps these, having received one number if it can. The reply is its process id.
struct Hold {
  std::optional<Sender<Number>> sender;
  std::optional<Receiver<Number>> receiver;
  std::optional<OneshotSender<Number>> promise;
  std::optional<WatchSender<Number>> setter;
  std::optional<BroadcastReceiver<Tensor>> listener;
  std::optional<Receiver<Tensor>> tensors;
};
BATON_MESSAGE(Hold, sender, receiver, promise, setter, listener, tensors);

/// Replies with the first number of the next tensor from the receiver that it holds.
struct Next {};
BATON_MESSAGE(Next);

/// Adds one to a tensor in place, and sends it on.
struct Increment {
  OneshotReceiver<TensorMut> from;
  OneshotSender<TensorMut> to;
};
BATON_MESSAGE(Increment, from, to);

/// Replies with the values that it sees up to the close, the current one first.
struct Follow {
  WatchReceiver<Number> watch;
};
BATON_MESSAGE(Follow, watch);

/// Sets the value, and replies with what a new subscriber finds.
struct Set {
  WatchSender<Number> watch;
  Number value;
};
BATON_MESSAGE(Set, watch, value);

/// Replies with the first number of each tensor up to the close, and with -n for n missed.
struct Listen {
  BroadcastReceiver<Tensor> from;
};
BATON_MESSAGE(Listen, from);

/// Receives one tensor, and hands it back.
struct Echo {
  BroadcastReceiver<Tensor> from;
};
BATON_MESSAGE(Echo, from);

/// It blocks, so it needs a thread of its own.
struct Worker {
  using Accepts = Messages<Produce, ProduceTensors, Receiver<Number>, Take, Poll, Close, Make, Hold,
                           Increment, Follow, Set, Listen, Echo, Next>;

  Number handle(const Produce& order);
  void handle(const ProduceTensors& order, Context& context);
  Numbers handle(Receiver<Number> receiver) { return drain(receiver); }
  Taken handle(Take order);
  Numbers handle(Poll order);
  Numbers handle(Close order);
  Receiver<Number> handle(Make order, Context& context);
  Number handle(Hold ends);
  Number handle(Next next);
  void handle(Increment order);
  Numbers handle(Follow order);
  Number handle(const Set& order);
  Numbers handle(Listen order);
  Tensor handle(Echo order) { return order.from.recv(kPatience).unwrap(); }

  std::optional<Hold> held;
};

/// Polls for parameters from a timer, reports each version, and ends at the close.
struct Player {
  using Accepts = Messages<>;

  Player(Receiver<Tensor> from, Sender<Number> to)
      : parameters(std::move(from)), seen(std::move(to)) {}
  void on_start(Context& context) { poll(context); }
  void poll(Context& context);

  Receiver<Tensor> parameters;
  Sender<Number> seen;
};

/// Offers versions of its parameters for as long as `count` have not been taken, and then ends.
struct Learner {
  using Accepts = Messages<>;

  Learner(Sender<Tensor> to, Number offers) : parameters(std::move(to)), count(offers) {}
  void on_start(Context& context);

  Sender<Tensor> parameters;
  Number count;
};

/// Sends one number, and then fails in that way.
struct Stumble {
  enum class How : std::uint8_t { raise, catch_it, die };

  Sender<Number> to;
  How how;
};
BATON_MESSAGE(Stumble, to, how);

/// Sends a number through the sender that it was made with, if any, as it starts.
struct Stumbler {
  using Accepts = Messages<Stumble, Stumble::How, Produce, Receiver<Number>>;

  Stumbler() = default;
  explicit Stumbler(Sender<Number> given) : own(std::move(given)) { own->send(7).unwrap(); }

  void handle(Stumble order) {
    order.to.send(1).unwrap();
    if (order.how != Stumble::How::catch_it) return handle(order.how);
    try {
      const auto unwound = std::move(order.to);
      handle(Stumble::How::raise);
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    }
  }
  void handle(Stumble::How how) {
    if (how == Stumble::How::die) ::kill(::getpid(), SIGKILL);
    throw std::runtime_error("tripped");
  }
  void handle(const Produce& order) {
    for (const Number number : numbers(order.from, order.count)) order.to.send(number).unwrap();
  }
  void handle(Receiver<Number> gate) { drain(gate); }

  std::optional<Sender<Number>> own;
};

/// Sends `count` numbers. The reply says how many it could.
struct Fill {
  WorkSender<Number> to;
  Number from;
  Number count;
};
BATON_MESSAGE(Fill, to, from, count);

/// Keeps these, having received `take` numbers. The reply is its process id.
struct Keep {
  std::optional<WorkSender<Number>> sender;
  std::optional<WorkReceiver<Number>> receiver;
  Number take = 1;
};
BATON_MESSAGE(Keep, sender, receiver, take);

/// Replies with the ends of a new work queue for one item.
struct MakeQueue {};
BATON_MESSAGE(MakeQueue);

/// A job that says where its result goes, if anywhere.
using Errand = std::optional<Sender<Number>>;

/// Sends 1 for each of `count` errands, and then stops its process with SIGSTOP.
struct RunErrands {
  WorkReceiver<Errand> from;
  Number count;
};
BATON_MESSAGE(RunErrands, from, count);

/// The other side of a work queue. It blocks, so it needs a thread of its own.
struct QueueUser {
  using Accepts =
      Messages<Fill, Keep, MakeQueue, RunErrands, WorkReceiver<Number>, WorkReceiver<TensorMut>>;

  static Number fill(const Fill& order);

  Number handle(const Fill& order) { return fill(order); }
  Number handle(Keep ends);
  void handle(const RunErrands& order) {
    for (Number count = 0; count < order.count; ++count) {
      if (const auto errand = order.from.recv(kPatience).unwrap()) errand->send(1).unwrap();
    }
    static_cast<void>(::raise(SIGSTOP));
  }
  Keep handle(MakeQueue order, Context& context);
  Numbers handle(const WorkReceiver<Number>& from) { return drain(from); }
  TensorMut handle(const WorkReceiver<TensorMut>& from) { return from.recv(kPatience).unwrap(); }

  Keep kept;
};

enum class Placement : std::uint8_t { thread, process };

class ChannelTest : public testing::Test {
 protected:
  ActorRef<Worker> worker(Placement placement = Placement::process);
};

/// For what must hold with the worker in a thread and in a process.
class PlacedTest : public ChannelTest, public ::testing::WithParamInterface<Placement> {
 protected:
  ActorRef<Worker> worker() { return ChannelTest::worker(GetParam()); }
};

#define BATON_IN_BOTH_PLACEMENTS(Suite)                                  \
  INSTANTIATE_TEST_SUITE_P(                                              \
      , Suite, ::testing::Values(Placement::thread, Placement::process), \
      [](const auto& test) { return test.param == Placement::thread ? "Thread" : "Process"; })

}  // namespace baton::test
