// The test's side of a run.

#include "baton/testing/ranks.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <iostream>

#include "testing/src/checked_node.hpp"
#include "testing/src/code_address.hpp"
#include "testing/src/coordinator.hpp"
#include "testing/src/rank_workers.hpp"
#include "testing/src/stacks.hpp"

namespace baton::detail {
namespace {

using testing::Placement;
using testing::RankOptions;
using ::testing::TestPartResult;

constexpr std::chrono::seconds kTimeToStart{60};
constexpr std::chrono::seconds kTimeToShowStacks{20};
/// How long the ranks are still heard after the first failure, which may be the effect of another.
constexpr std::chrono::milliseconds kTimeAfterFailure{100};
constexpr std::size_t kMaxLogLines = 1000;

void report(const std::string& text, int severity = TestPartResult::kFatalFailure,
            const std::string& file = "", int line = -1) {
  // What GoogleTest's macros expand to: no public call takes both a severity and a place.
  ::testing::internal::AssertHelper(static_cast<TestPartResult::Type>(severity),
                                    file.empty() ? nullptr : file.c_str(), line, text.c_str()) =
      ::testing::Message();
}

void report(const std::vector<RankWorkers::AbnormalExit>& abnormal_exits) {
  for (const auto& [rank, text] : abnormal_exits) report(fmt::format("rank {}: {}", rank, text));
}

/// Sees one body through on every rank, and reports what goes wrong.
class Run {
 public:
  Run(RankWorkers& workers, const RankOptions& options) : workers_(workers), options_(options) {}

  /// False if the workers have had to be killed.
  bool perform(const CodeAddress& body, Value argument) {
    const auto before = current_resources();
    if (run_bodies(body, std::move(argument)) && clean_up(before)) return true;
    report(workers_.kill());
    if (failed_) std::cout << log_;
    return false;
  }

 private:
  bool run_bodies(const CodeAddress& body, Value argument) {
    coordinator_node_ = CoordinatorNode::start(options_.size, std::move(argument)).unwrap();
    const auto started_by = Clock::now() + kTimeToStart;
    for (int rank = 0; rank < options_.size; ++rank) {
      auto ends = Socket::pair().unwrap();
      workers_.socket(rank).send(
          {.kind = RankMessage::Kind::run,
           .job = {rank, options_, body.offset, coordinator_node_->coordinator()},
           .file = body.module,
           .socket = std::move(ends.second)});
      const auto admitted = coordinator_node_->admit(std::move(ends.first), started_by);
      if (admitted.is_err()) {
        fail(fmt::format("rank {}: did not start: {}", rank, admitted.error().message()));
        break;
      }
    }
    return await_all(RankMessage::Kind::returned, options_.timeout.length());
  }

  bool clean_up(const Resources& before) {
    coordinator_node_.reset();
    for (int rank = 0; rank < options_.size; ++rank) {
      workers_.socket(rank).send({.kind = RankMessage::Kind::clean_up});
    }
    // Each of the two checks may take all its time, and ending a node is no part of `timeout`.
    const auto allowed = (2 * options_.leak_timeout.length()) + kTimeToStart;
    if (!await_all(RankMessage::Kind::clean, allowed)) return false;
    if (!options_.check_leaks || options_.placement == Placement::processes) return true;
    const auto leaks = leaked_resources(before, options_.leak_timeout);
    if (!leaks.empty()) fail("the ranks leaked:" + leaks);
    return leaks.empty();
  }

  /// Whether every rank sends a message of this kind in time, and none has anything to report.
  bool await_all(RankMessage::Kind kind, Timeout timeout) {
    std::vector<bool> done(options_.size);
    const auto deadline = timeout.is_never() ? kNever : Clock::now() + timeout.length();
    for (int left = options_.size; left > 0;) {
      const auto ranks = workers_.await_readable(ends_at_.value_or(deadline));
      if (ranks.empty() && !ends_at_) time_out(done, timeout);
      if (ranks.empty()) break;
      for (const int rank : ranks) {
        if (receive_from(rank) != kind) continue;
        done[rank] = true;
        --left;
      }
    }
    return !ends_at_;
  }

  /// Acts on the rank's next message, and gives its kind.
  std::optional<RankMessage::Kind> receive_from(int rank) {
    const auto received = workers_.socket(rank).receive(Clock::now());
    if (received.is_err()) fail(fmt::format("rank {}: {}", rank, workers_.reap(rank)));
    if (received.is_err() || !*received) return std::nullopt;
    const RankMessage& message = **received;
    if (message.kind == RankMessage::Kind::finding) {
      end_with(fmt::format("rank {}: {}", rank, message.text), message.severity, message.file,
               message.line);
    } else if (message.kind == RankMessage::Kind::log && ++log_lines_ <= kMaxLogLines) {
      log_ += fmt::format("Rank {}'s node logged: {}\n", rank, message.text);
    } else if (message.kind == RankMessage::Kind::returned && !ends_at_) {
      coordinator_node_->announce_return(rank);
    }
    return message.kind;
  }

  void time_out(const std::vector<bool>& done, Timeout timeout) {
    std::string late;
    for (int rank = 0; rank < options_.size; ++rank) {
      if (!done[rank]) late += fmt::format("{}rank {}", late.empty() ? "" : ", ", rank);
    }
    fail(fmt::format("timed out after {:g} s waiting for {}{}",
                     std::chrono::duration<double>(timeout.length()).count(), late,
                     options_.placement == Placement::threads ? stacks_of_other_threads()
                                                              : stacks_of_processes()));
  }

  std::string stacks_of_processes() {
    for (int rank = 0; rank < options_.size; ++rank) {
      workers_.socket(rank).send({.kind = RankMessage::Kind::show_stacks});
    }
    const auto deadline = Clock::now() + kTimeToShowStacks;
    std::string text;
    for (int rank = 0; rank < options_.size; ++rank) {
      text += fmt::format("\nrank {}:{}", rank, await_stacks(workers_.socket(rank), deadline));
    }
    return text;
  }

  static std::string await_stacks(const RankSocket& socket, Deadline deadline) {
    while (true) {
      const auto received = socket.receive(deadline);
      if (received.is_err() || !*received) return " does not answer";
      if ((*received)->kind == RankMessage::Kind::stacks) return (*received)->text;
    }
  }

  void fail(const std::string& text) { end_with(text, TestPartResult::kFatalFailure, "", -1); }

  void end_with(const std::string& text, int severity, const std::string& file, int line) {
    if (!ends_at_) ends_at_ = Clock::now() + kTimeAfterFailure;
    failed_ |= severity != TestPartResult::kSkip;
    report(text, severity, file, line);
  }

  RankWorkers& workers_;
  const RankOptions& options_;
  std::optional<CoordinatorNode> coordinator_node_;
  std::optional<Deadline> ends_at_;  // Set by the first failure or skip.
  bool failed_ = false;
  std::string log_;
  std::size_t log_lines_ = 0;
};

CodeAddress checked_address(const RankOptions& options, testing::Body body) {
  if (options.size < 1 || options.size > RankOptions::kMaxSize) {
    throw Error(ErrorKind::invalid_argument, fmt::format("size must be from 1 to {}, not {}",
                                                         RankOptions::kMaxSize, options.size));
  }
  auto address = CodeAddress::of(reinterpret_cast<const void*>(body));
  if (!address) throw Error(ErrorKind::invalid_argument, "the body is no function of this program");
  return *std::move(address);
}

}  // namespace
}  // namespace baton::detail

namespace baton::testing {

Ranks::Ranks(RankOptions options) : options_(options) {}

Ranks::~Ranks() = default;

bool Ranks::run(Body body, Value argument) {
  try {
    const auto address = detail::checked_address(options_, body);
    if (!workers_)
      workers_ = detail::RankWorkers::start(options_.size, options_.placement).unwrap();
    if (detail::Run(*workers_, options_).perform(address, std::move(argument))) return true;
  } catch (const Error& error) {
    detail::report("cannot run the ranks: " + error.message());
  }
  workers_.reset();
  return false;
}

bool Ranks::stop() {
  if (!workers_) return true;
  const auto abnormal_exits = std::exchange(workers_, nullptr)->stop();
  detail::report(abnormal_exits);
  return abnormal_exits.empty();
}

bool run_on_ranks(const RankOptions& options, Body body, Value argument) {
  Ranks ranks(options);
  const bool passed = ranks.run(body, std::move(argument));
  return ranks.stop() && passed;
}

}  // namespace baton::testing
