#pragma once

#include <cstdint>
#include <memory>

#include "baton/detail/fork.hpp"
#include "patterns/src/collectives/request.hpp"
#include "patterns/src/collectives/wait_limit.hpp"

namespace baton::detail::collectives {

/// What a `Group` is, in C++ and in Python: it gives the calls of any threads their turns. One that
/// blocks runs on its caller's thread if it can, and the rest on an actor's.
///
/// A call that `is_interrupted` ends makes the rank leave the group.
class Runner {
 public:
  static Result<std::shared_ptr<Runner>> join(const Node& node, const GroupOptions& options,
                                              const Interruption& is_interrupted = {});

  struct State;
  struct Turn {
    std::uint64_t job = 0;
  };

  /// Use `join`.
  Runner(std::shared_ptr<State> state, Recipient<Turn> job_actor);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  [[nodiscard]] Place place() const;

  Result<void> run(Request request, const Interruption& is_interrupted = {});
  Future<void> start(Request request);
  /// `request` may bring a flaw.
  Result<SparseTensor> add_sparse(SparseTensor tensor, Request request = {},
                                  const Interruption& is_interrupted = {});
  Result<void> regroup(const Interruption& is_interrupted = {});
  void leave() noexcept;

 private:
  using Job = std::function<Result<void>(State&, WaitLimit&)>;

  Result<void> run_job(Job job, const Interruption& is_interrupted);
  Future<void> start_job(Job job);
  [[nodiscard]] bool is_inherited() const noexcept { return generation_.inherited(); }

  std::shared_ptr<State> state_;
  Recipient<Turn> job_actor_;
  Generation generation_;
};

BATON_MESSAGE_NAMED(Runner::Turn, "baton.GroupTurn", job)

}  // namespace baton::detail::collectives
