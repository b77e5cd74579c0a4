#include "patterns/src/collectives/member.hpp"

#include <fmt/core.h>

#include "baton/detail/communicator.hpp"
#include "baton/detail/text.hpp"
#include "patterns/src/collectives/meeting.hpp"
#include "patterns/src/collectives/sparse_sum.hpp"

namespace baton::detail::collectives {
namespace {

Result<void> check_group_options(const GroupOptions& options) {
  constexpr std::size_t kMaxAddress = 255;
  const auto refuse = [](std::string text) {
    return Error(ErrorKind::invalid_argument, std::move(text));
  };
  if (options.size < 1 || options.size > GroupOptions::kMaxSize) {
    return refuse(fmt::format("a group has from 1 to {} ranks, not {}", GroupOptions::kMaxSize,
                              options.size));
  }
  if (options.rank < 0 || options.rank >= options.size) {
    return refuse(
        fmt::format("the rank has to be from 0 to {}, not {}", options.size - 1, options.rank));
  }
  if (options.backend > GroupBackend::nccl) return refuse("there is no such back end");
  if (options.address.size() > kMaxAddress ||
      options.address.find_first_of(std::string_view("\n\0", 2)) != std::string::npos) {
    return refuse(fmt::format("an address is one line of up to {} bytes, not {}", kMaxAddress,
                              in_quotes(options.address)));
  }
  return options.backend == GroupBackend::gloo ? check_gloo() : Result<void>();
}

}  // namespace

Result<std::unique_ptr<Member>> Member::join(const Node& node, GroupOptions options,
                                             WaitLimit& limit) {
  BATON_TRY(check_group_options(options));
  if (options.backend == GroupBackend::nccl) {
    if (!options.device) options.device = BATON_TRY(gpu::current_device());
    BATON_TRY(Communicator::check_available(*options.device));
  }
  auto meeting = BATON_TRY(Meeting::open(options));
  if (options.backend != GroupBackend::shared_memory && options.address.empty()) {
    options.address = BATON_TRY(meeting.default_host());
  }
  const Place place{options.rank, options.size};
  auto member = std::make_unique<Member>(node, std::move(options));
  BATON_TRY(member->open());
  const auto contacts = BATON_TRY(meeting.hold(node, member->control_->contact(), limit));
  BATON_TRY(member->control_->connect(place, contacts, limit));
  BATON_TRY(member->take_place(place, limit));
  return member;
}

Result<void> Member::open() {
  // No rank is more than a few messages ahead of another.
  auto [sender, receiver] = BATON_TRY(node_.channel<ControlMessage>(16 * GroupOptions::kMaxSize));
  inbox_ = std::move(receiver);
  control_ = BATON_TRY(
      options_.backend == GroupBackend::shared_memory
          ? open_link_control_plane(node_, options_.address, std::move(sender))
          : open_tcp_control_plane(node_, options_.address, std::move(sender), abort_signal_));
  return {};
}

Result<void> Member::take_place(Place place, WaitLimit& limit) {
  lockstep_.emplace(place, *std::move(inbox_), std::move(control_));
  return lockstep_->run(fmt::format("join({} ranks)", place.size), limit, [&]() -> Result<void> {
    backend_ = BATON_TRY(make_backend());
    BATON_TRY(lockstep_->agree());
    is_reached_by_all_ = true;
    return {};
  });
}

Result<std::unique_ptr<Backend>> Member::make_backend() {
  if (options_.backend == GroupBackend::gloo) {
    return make_gloo_backend(node_, *lockstep_, options_.address, *abort_signal_);
  }
  if (options_.backend == GroupBackend::nccl) {
    return make_nccl_backend(node_, *lockstep_, *options_.device);
  }
  return make_shared_memory_backend(node_, *lockstep_);
}

Result<void> Member::perform(const Request& request, WaitLimit& limit) {
  return lockstep_->run(request.describe(), limit, [&]() -> Result<void> {
    BATON_TRY(request.check(place()));
    return Staging(*backend_, streams_).carry_out(request);
  });
}

Result<SparseTensor> Member::add_sparse(const SparseTensor& tensor, const Request& request,
                                        WaitLimit& limit) {
  SparseTensor sum;
  BATON_TRY(lockstep_->run(describe_sparse_sum(tensor), limit, [&]() -> Result<void> {
    Staging staging(*backend_, streams_);
    sum = BATON_TRY(sum_sparse(*backend_, staging, tensor, request));
    return {};
  }));
  return sum;
}

Result<std::unique_ptr<Member>> Member::regroup(WaitLimit& limit) {
  if (!successor_ && !lockstep_->has_any_moved()) {
    auto successor = std::make_unique<Member>(node_, options_);
    BATON_TRY(successor->open());
    BATON_TRY(lockstep_->offer(successor->control_->contact(), limit));
    successor_ = std::move(successor);
  }
  const auto offered = BATON_TRY(lockstep_->collect_contacts(limit));
  if (lockstep_->has_any_moved()) {
    if (!failed_successor_) return Error(ErrorKind::closed, "the others have gone on without it");
    lockstep_->move_on();
    successor_.reset();
    return failed_successor_->regroup(limit);
  }
  std::vector<std::string> contacts;
  int rank = 0;
  for (int former = 0; former < std::ssize(offered); ++former) {
    if (former == place().rank) rank = static_cast<int>(contacts.size());
    if (offered[former]) contacts.push_back(*offered[former]);
  }
  auto successor = std::move(successor_);
  const Place next{rank, static_cast<int>(contacts.size())};
  // Until the new control plane is connected, only the old one hears of a death.
  auto watchful = limit.watching([&] { return lockstep_->check_contacts(offered); });
  BATON_TRY(successor->control_->connect(next, contacts, watchful));
  if (const auto placed = successor->take_place(next, limit); placed.is_err()) {
    if (successor->is_reached_by_all_) failed_successor_ = std::move(successor);
    return placed.error();
  }
  lockstep_->move_on();
  return successor;
}

}  // namespace baton::detail::collectives
