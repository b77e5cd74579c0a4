#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <baton/supervisor.hpp>
#include <baton/testing.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

// The actors of the supervisor's tests.

namespace baton::test {

using Lines = std::vector<std::string>;

struct TakeLines {};
BATON_MESSAGE(TakeLines)

struct RefuseStarts {
  int count;
};
BATON_MESSAGE(RefuseStarts, count)

/// Hears "+name" from each worker that starts, and "-name" from each that stops.
struct Diary {
  using Accepts = Messages<std::string, TakeLines, RefuseStarts>;

  Result<void> handle(std::string line) {
    if (line.starts_with('+') && refusals > 0) {
      --refusals;
      return Error("not today");
    }
    lines.push_back(std::move(line));
    return {};
  }
  Lines handle(TakeLines /*take*/) { return std::exchange(lines, {}); }
  void handle(RefuseStarts refuse) { refusals = refuse.count; }

  Lines lines;
  int refusals = 0;
};

enum class Do : std::uint8_t { nothing, fail, quit, never_reply, never_return };

struct Identity {
  std::int64_t incarnation;  ///< When it was constructed.
  ActorId self;
  pid_t pid;
};
BATON_MESSAGE(Identity, incarnation, self, pid)

class Worker {
 public:
  using Accepts = Messages<Do, std::string, Tensor>;

  Worker(std::string name, ActorRef<Diary> diary)
      : name_(std::move(name)), diary_(std::move(diary)) {
    diary_.ask("+" + name_).get().unwrap();
  }

  Future<Identity> handle(Do what, Context& context) {
    if (what == Do::fail) throw std::runtime_error("out of luck");
    if (what == Do::quit) context.stop();
    while (what == Do::never_return) ::pause();
    auto [promise, future] = context.defer<Identity>();
    if (what == Do::never_reply) {
      unanswered_ = std::move(promise);
    } else {
      promise.reply({born_, context.self().id(), ::getpid()});
    }
    return std::move(future);
  }
  void handle(std::string line, Context& context) { context.tell(diary_, std::move(line)); }
  Result<Tensor> handle(const Tensor& tensor, Context& context) {
    return BATON_TRY(context.node().copy_of(tensor)).freeze();
  }
  void on_stop(Context& context) { context.tell(diary_, "-" + name_); }

 private:
  std::int64_t born_ = std::chrono::steady_clock::now().time_since_epoch().count();
  std::string name_;
  ActorRef<Diary> diary_;
  Promise<Identity> unanswered_;
};

/// Uses a supervised worker from a process that is neither its nor its supervisor's.
struct Outsider {
  using Accepts = Messages<Do, std::monostate>;

  Future<Identity> handle(Do what) { return worker.ask(what); }
  ActorId handle(std::monostate /*kill*/) {
    worker.kill();
    return worker.id();
  }

  ActorRef<Worker> worker;
};

inline Identity identify(const ActorRef<Worker>& worker) {
  return worker.ask(Do::nothing).get().unwrap();
}

}  // namespace baton::test
