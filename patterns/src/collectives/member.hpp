#pragma once

#include <memory>
#include <optional>

#include "patterns/src/collectives/staging.hpp"

namespace baton::detail::collectives {

/// One rank of one line-up of a group. Only one thread at a time may use it.
class Member {
 public:
  /// `node` has to outlive the result, as for every class of the collectives.
  static Result<std::unique_ptr<Member>> join(const Node& node, GroupOptions options,
                                              WaitLimit& limit);

  /// Use `join`.
  Member(const Node& node, GroupOptions options) : node_(node), options_(std::move(options)) {}

  [[nodiscard]] Place place() const { return lockstep_->place(); }
  /// Any thread may trigger it.
  [[nodiscard]] const std::shared_ptr<AbortSignal>& abort_signal() const noexcept {
    return abort_signal_;
  }

  Result<void> perform(const Request& request, WaitLimit& limit);
  Result<SparseTensor> add_sparse(const SparseTensor& tensor, const Request& request,
                                  WaitLimit& limit);

  /// This rank in a line-up of those that are left.
  Result<std::unique_ptr<Member>> regroup(WaitLimit& limit);

 private:
  /// From now on the others can reach it, by `control_->contact()`.
  Result<void> open();
  /// Once `control_` is connected.
  Result<void> take_place(Place place, WaitLimit& limit);
  Result<std::unique_ptr<Backend>> make_backend();

  const Node& node_;
  GroupOptions options_;
  std::shared_ptr<AbortSignal> abort_signal_ = std::make_shared<AbortSignal>();
  // Until they are the lockstep's.
  std::optional<Receiver<ControlMessage>> inbox_;
  std::unique_ptr<ControlPlane> control_;

  std::optional<Lockstep> lockstep_;
  OwnStreams streams_;
  std::unique_ptr<Backend> backend_;
  /// The one whose contact has been offered, while the others' are awaited.
  std::unique_ptr<Member> successor_;
  /// The last one that every rank had reached, and that then failed here. A loss at its last step
  /// may have let others in, and they regroup from there.
  std::unique_ptr<Member> failed_successor_;
  bool is_reached_by_all_ = false;
};

}  // namespace baton::detail::collectives
