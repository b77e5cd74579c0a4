#pragma once

#include <memory>
#include <optional>
#include <string>

#include "patterns/src/collectives/staging.hpp"

namespace baton::detail::collectives {

/// One rank of one line-up of a group. Only one thread at a time may use it.
class Member {
 public:
  /// `node` has to outlive the result, as for every class of the collectives.
  static Result<std::unique_ptr<Member>> join(const Node& node, GroupOptions options,
                                              Patience& patience);

  /// Use `join`.
  Member(const Node& node, GroupOptions options) : node_(node), options_(std::move(options)) {}

  [[nodiscard]] Place place() const { return roll_->place(); }
  /// Any thread may ring it.
  [[nodiscard]] const std::shared_ptr<Alarm>& alarm() const noexcept { return alarm_; }

  Result<void> perform(const Request& request, Patience& patience);
  Result<SparseTensor> add_sparse(const SparseTensor& tensor, const Request& request,
                                  Patience& patience);

  /// This rank in a line-up of those that are left.
  Result<std::unique_ptr<Member>> regroup(Patience& patience);

 private:
  /// From now on the others can reach it, by `post_->card()`.
  Result<void> open();
  /// Once `post_` is connected.
  Result<void> take_place(Place place, Patience& patience);
  Result<std::unique_ptr<Carrier>> make_carrier();

  const Node& node_;
  GroupOptions options_;
  std::shared_ptr<Alarm> alarm_ = std::make_shared<Alarm>();
  // Until they are the roll's.
  std::optional<Receiver<Note>> inbox_;
  std::unique_ptr<Post> post_;

  std::optional<Roll> roll_;
  OwnStreams streams_;
  std::unique_ptr<Carrier> carrier_;
  /// The one whose card has been offered, while the others' are awaited.
  std::unique_ptr<Member> successor_;
  /// The last one that every rank had reached, and that then failed here. A loss at its last step
  /// may have let others in, and they regroup from there.
  std::unique_ptr<Member> failed_successor_;
  bool is_reached_by_all_ = false;
};

}  // namespace baton::detail::collectives
