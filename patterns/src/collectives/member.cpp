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
                                             Patience& patience) {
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
  const auto cards = BATON_TRY(meeting.hold(node, member->post_->card(), patience));
  BATON_TRY(member->post_->connect(place, cards, patience));
  BATON_TRY(member->take_place(place, patience));
  return member;
}

Result<void> Member::open() {
  // No rank is more than a few notes ahead of another.
  auto [sender, receiver] = BATON_TRY(node_.channel<Note>(16 * GroupOptions::kMaxSize));
  inbox_ = std::move(receiver);
  post_ = BATON_TRY(options_.backend == GroupBackend::shared_memory
                        ? open_link_post(node_, options_.address, std::move(sender))
                        : open_tcp_post(node_, options_.address, std::move(sender), alarm_));
  return {};
}

Result<void> Member::take_place(Place place, Patience& patience) {
  roll_.emplace(place, *std::move(inbox_), std::move(post_));
  return roll_->conduct(fmt::format("join({} ranks)", place.size), patience, [&]() -> Result<void> {
    carrier_ = BATON_TRY(make_carrier());
    BATON_TRY(roll_->agree());
    is_reached_by_all_ = true;
    return {};
  });
}

Result<std::unique_ptr<Carrier>> Member::make_carrier() {
  if (options_.backend == GroupBackend::gloo) {
    return make_gloo_carrier(node_, *roll_, options_.address, *alarm_);
  }
  if (options_.backend == GroupBackend::nccl) {
    return make_nccl_carrier(node_, *roll_, *options_.device);
  }
  return make_shared_memory_carrier(node_, *roll_);
}

Result<void> Member::perform(const Request& request, Patience& patience) {
  return roll_->conduct(request.describe(), patience, [&]() -> Result<void> {
    BATON_TRY(request.check(place()));
    return Staging(*carrier_, streams_).carry_out(request);
  });
}

Result<SparseTensor> Member::add_sparse(const SparseTensor& tensor, const Request& request,
                                        Patience& patience) {
  SparseTensor sum;
  BATON_TRY(roll_->conduct(describe_sparse_sum(tensor), patience, [&]() -> Result<void> {
    Staging staging(*carrier_, streams_);
    sum = BATON_TRY(sum_sparse(*carrier_, staging, tensor, request));
    return {};
  }));
  return sum;
}

Result<std::unique_ptr<Member>> Member::regroup(Patience& patience) {
  if (!successor_ && !roll_->has_any_moved()) {
    auto successor = std::make_unique<Member>(node_, options_);
    BATON_TRY(successor->open());
    BATON_TRY(roll_->offer(successor->post_->card(), patience));
    successor_ = std::move(successor);
  }
  const auto offered = BATON_TRY(roll_->collect_cards(patience));
  if (roll_->has_any_moved()) {
    if (!failed_successor_) return Error(ErrorKind::closed, "the others have gone on without it");
    roll_->move_on();
    successor_.reset();
    return failed_successor_->regroup(patience);
  }
  std::vector<std::string> cards;
  int rank = 0;
  for (int former = 0; former < std::ssize(offered); ++former) {
    if (former == place().rank) rank = static_cast<int>(cards.size());
    if (offered[former]) cards.push_back(*offered[former]);
  }
  auto successor = std::move(successor_);
  const Place next{rank, static_cast<int>(cards.size())};
  // Until the new post is connected, only the old one hears of a death.
  auto watchful = patience.watching([&] { return roll_->check_cards(offered); });
  BATON_TRY(successor->post_->connect(next, cards, watchful));
  if (const auto placed = successor->take_place(next, patience); placed.is_err()) {
    if (successor->is_reached_by_all_) failed_successor_ = std::move(successor);
    return placed.error();
  }
  roll_->move_on();
  return successor;
}

}  // namespace baton::detail::collectives
