// A rank's side of a run.

#include "testing/src/serve_rank.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <gtest/gtest-spi.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <thread>

#include "actors/src/node/core.hpp"
#include "actors/src/runtime/this_thread.hpp"
#include "baton/detail/parse_number.hpp"
#include "baton/testing.hpp"
#include "testing/src/checked_node.hpp"
#include "testing/src/code_address.hpp"
#include "testing/src/coordinator.hpp"
#include "testing/src/stacks.hpp"

namespace baton::detail {
namespace {

using testing::Placement;
using ::testing::TestPartResult;

std::atomic<bool> hosts_ranks{false};

/// Sends GoogleTest's results to the test: a whole process's, or one thread's.
class Forwarding final : public ::testing::ScopedFakeTestPartResultReporter {
 public:
  Forwarding(const RankSocket& socket, Placement placement)
      : ScopedFakeTestPartResultReporter(placement == Placement::processes
                                             ? INTERCEPT_ALL_THREADS
                                             : INTERCEPT_ONLY_CURRENT_THREAD,
                                         nullptr),
        socket_(socket) {}

  void ReportTestPartResult(const TestPartResult& result) override {
    if (result.passed()) return;
    static_cast<void>(std::fflush(nullptr));  // This process is about to be killed.
    socket_.send({.kind = RankMessage::Kind::finding,
                  .severity = result.type(),
                  .line = result.line_number(),
                  .file = result.file_name() != nullptr ? result.file_name() : "",
                  .text = result.message()});
  }

 private:
  const RankSocket& socket_;
};

}  // namespace

/// One run of a body, on a thread of its own, which leaves the rank free to listen to the test.
class BodyThread {
 public:
  BodyThread(const RankSocket& socket, RankMessage order)
      : socket_(socket), order_(std::move(order)), thread_([this] { run(); }) {}
  BodyThread(const BodyThread&) = delete;
  BodyThread& operator=(const BodyThread&) = delete;

  /// Fails the body's waits, if it is still running, and waits for it.
  ~BodyThread() {
    std::unique_lock lock(mutex_);
    interrupted_ = true;
    const auto core = core_;
    lock.unlock();
    changed_.notify_all();
    if (core) core->shutdown();
    thread_.join();
  }

  void clean_up() {
    const std::scoped_lock lock(mutex_);
    may_clean_up_ = true;
    changed_.notify_all();
  }

  [[nodiscard]] bool is_over() const noexcept { return over_; }

 private:
  void run() {
    const testing::RankOptions& options = order_.job.options;
    ::pthread_setname_np(::pthread_self(), fmt::format("rank {}", order_.job.rank).c_str());
    this_thread.interrupted = &interrupted_;
    {
      const Forwarding forwarding(socket_, options.placement);
      guarded([&] {
        CheckedNode node;
        node.set_timeout(options.leak_timeout);
        guarded([&] { run_body(start(node)); });
        static_cast<void>(std::fflush(nullptr));
        socket_.send({.kind = RankMessage::Kind::returned});
        if (await_clean_up() && options.check_leaks) check_leaks(node);
      });
    }
    over_ = true;
    socket_.send({.kind = RankMessage::Kind::clean});
  }

  Node& start(CheckedNode& checked) {
    Node& node =
        checked.start({.threads = order_.job.options.threads,
                       .pool_bytes = order_.job.options.pool_bytes,
                       .on_log = [this](LogLevel /*level*/, std::string_view text) {
                         socket_.send({.kind = RankMessage::Kind::log, .text = std::string(text)});
                       }});
    const std::scoped_lock lock(mutex_);
    core_ = NodeAccess::core(node).share();
    return node;
  }

  void run_body(Node& node) {
    const RankMessage::Job& job = order_.job;
    testing::Rank rank(job.rank, job.options.size, node,
                       join_coordinator(node, std::move(order_.socket), job.coordinator).unwrap());
    const auto body = CodeAddress{order_.file, job.body}.resolve();
    if (!body) {
      throw Error(ErrorKind::not_found, fmt::format("the body is in {}, which a rank does not load",
                                                    detail::in_quotes(order_.file)));
    }
    if (!interrupted_) reinterpret_cast<testing::Body>(*body)(rank);
  }

  /// False if the run has been given up instead.
  bool await_clean_up() {
    order_.socket = {};  // If the node did not start, the test is still waiting to greet it.
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return may_clean_up_ || interrupted_; });
    core_.reset();
    return may_clean_up_;
  }

  void check_leaks(CheckedNode& node) {
    // Threads share all but their blocks, so the test checks the rest for them together.
    const bool alone = order_.job.options.placement == Placement::processes;
    const auto leaks = alone ? node.finish() : node.end_node();
    if (!leaks.empty()) fail("leaked:" + leaks);
  }

  void guarded(FunctionRef<void()> call) {
    try {
      call();
    } catch (const std::exception& error) {
      fail("threw: " + printable(error.what()));
    } catch (...) {
      fail("threw something that is no std::exception");
    }
  }

  void fail(std::string text) {
    socket_.send({.kind = RankMessage::Kind::finding,
                  .severity = TestPartResult::kFatalFailure,
                  .text = std::move(text)});
  }

  const RankSocket& socket_;
  RankMessage order_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<Core> core_;  // Only while the body may be waiting on it.
  bool may_clean_up_ = false;
  std::atomic<bool> interrupted_{false};
  std::atomic<bool> over_{false};
  std::thread thread_;
};

void serve_rank(const RankSocket& socket, Placement placement) {
  std::optional<BodyThread> body_thread;
  for (auto received = socket.receive(kNever); received.is_ok();
       received = socket.receive(kNever)) {
    RankMessage& message = **received;
    if (message.kind == RankMessage::Kind::run)
      body_thread.emplace(socket, std::move(message));
    else if (message.kind == RankMessage::Kind::clean_up)
      body_thread->clean_up();
    else
      socket.send({.kind = RankMessage::Kind::stacks, .text = stacks_of_other_threads()});
  }
  // The test's process has died, and nobody is left to kill this one.
  if (placement == Placement::processes && body_thread && !body_thread->is_over())
    ::_exit(EXIT_FAILURE);
}

bool main_hosts_ranks() { return hosts_ranks; }

// NOLINTBEGIN(concurrency-mt-unsafe): main has only just begun.

std::optional<int> host_rank(int argc, char** argv) {
  hosts_ranks = true;
  const char* variable = std::getenv(kRankVariable);
  if (variable == nullptr) return std::nullopt;
  const int number = parse_number<int>(variable).value_or(-1);
  ::unsetenv(kRankVariable);
  auto fd = Fd::open("find the test's socket",
                     [&] { return ::fcntl(number, F_SETFD, FD_CLOEXEC) == 0 ? number : -1; });
  if (fd.is_err()) {
    fmt::print(stderr, "{}: unset {}\n", fd.error().message(), kRankVariable);
    return EXIT_FAILURE;
  }
  ::testing::InitGoogleTest(&argc, argv);
  serve_rank(RankSocket(Socket(*std::move(fd))), Placement::processes);
  return EXIT_SUCCESS;
}

// NOLINTEND(concurrency-mt-unsafe)

}  // namespace baton::detail
