#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <baton/baton.hpp>
#include <csignal>
#include <memory>
#include <optional>
#include <stdexcept>
#include <variant>

#include "tests/support/closed_handle.hpp"

// The actors of restart_test.cpp.

namespace baton::test {

enum class Act : std::uint8_t { pid, inode, fail, die, tell_self, delay_exit };

/// Keeps the actor busy until `gate` closes, and then has it do `then`.
struct Hold {
  Sender<int> started;
  Receiver<int> gate;
  Act then;
};
BATON_MESSAGE(Hold, started, gate, then)

inline constexpr int kStopped = -1;
inline constexpr int kSelfTells = 20;

/// Writes down each number that it handles.
struct Scribe {
  using Accepts = Messages<int, Act, Hold, TensorMut, Tensor, Receiver<int>, ClosedHandle>;

  int handle(int number) {
    written.send(number).unwrap();
    return number;
  }
  std::int64_t handle(Act act, Context& context) {
    if (act == Act::fail) throw std::runtime_error("out of luck");
    if (act == Act::die) ::kill(::getpid(), SIGKILL);
    if (act == Act::delay_exit) {  // The main thread is the one that shuts the node down.
      static_cast<void>(std::signal(SIGUSR1, [](int /*number*/) { ::sleep(1); }));
      ::tgkill(::getpid(), ::getpid(), SIGUSR1);
    }
    if (act == Act::tell_self) {
      context.tell(context.self<Scribe>(), Act::fail);
      for (int number = 0; number < kSelfTells; ++number)
        context.tell(context.self<Scribe>(), number);
    }
    struct stat file{};
    if (act == Act::inode && ::stat("/proc/self/exe", &file) == 0)
      return static_cast<std::int64_t>(file.st_ino);
    return ::getpid();
  }
  std::int64_t handle(Hold hold, Context& context) {
    hold.started.send(0).unwrap();
    static_cast<void>(hold.gate.recv());
    return handle(hold.then, context);
  }
  TensorMut handle(TensorMut tensor) {
    tensor.span<float>().unwrap()[0] += 1;
    return tensor;
  }
  bool handle(Tensor tensor) { return std::move(tensor).try_into_mut().is_ok(); }
  int handle(Receiver<int> receiver) { return receiver.recv().unwrap(); }
  void handle(ClosedHandle /*handle*/) {}
  void on_stop(const Reason& reason) {
    if (reason.is_normal()) static_cast<void>(written.send(kStopped));
  }

  Sender<int> written;
};

/// Waits where no kill can reach it.
struct Stubborn {
  using Accepts = Messages<bool>;

  void handle(bool waits) {
    if (waits) stage->store(1);
    if (waits) stage->wait(1);
  }

  std::shared_ptr<std::atomic<int>> stage;
};

/// Another process, which sends to a scribe or supervises one.
struct Agent {
  using Accepts = Messages<int, std::monostate, Sender<int>, ActorRef<Scribe>, Tensor>;

  void handle(int count) {
    for (int number = 0; number < count; ++number) scribe->tell(number).unwrap();
  }
  void handle(Tensor tensor) { scribe->tell(std::move(tensor)).unwrap(); }
  void handle(ActorRef<Scribe> other) { scribe = std::move(other); }
  ActorRef<Scribe> handle(const Sender<int>& written, Context& context) {
    supervisor = Supervisor::start(context.node()).unwrap();
    return scribe.emplace(supervisor->spawn_process<Scribe>(written).unwrap());
  }
  Future<void> handle(std::monostate /*restart*/) { return supervisor->restart(*scribe); }

  std::optional<Supervisor> supervisor;
  std::optional<ActorRef<Scribe>> scribe;
};

enum class Feed : std::uint8_t { tell, outbox, on_stop, ask, endless, receive };

inline constexpr int kFed = 1000;

/// Says that it has begun, and then waits for a scribe in one of several ways.
struct Feeder {
  using Accepts = Messages<Feed, std::monostate>;

  Result<void> handle(Feed how, Context& context) {
    begun.send(0).unwrap();
    if (how == Feed::ask) BATON_TRY(scribe.ask(kFed).get());
    if (how == Feed::outbox) fill_outbox(context);
    feeds_on_stop = how == Feed::on_stop;
    if (how == Feed::receive) BATON_TRY(context.node().channel<int>(1).unwrap().receiver.recv());
    for (int number = 0; how == Feed::endless || (how == Feed::tell && number < kFed); ++number) {
      BATON_TRY(scribe.tell(how == Feed::tell ? number : 0));
    }
    return {};
  }
  void handle(std::monostate /*nothing*/) {}
  void on_stop(Context& context) {
    if (feeds_on_stop) fill_outbox(context);
  }
  void fill_outbox(Context& context) const {
    for (int number = 0; number < kFed; ++number) context.tell(scribe, number);
  }

  ActorRef<Scribe> scribe;
  Sender<int> begun;
  bool feeds_on_stop = false;
};

}  // namespace baton::test
