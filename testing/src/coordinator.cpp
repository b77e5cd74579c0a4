#include "testing/src/coordinator.hpp"

#include <fmt/core.h>

#include <deque>
#include <map>
#include <set>

#include "actors/src/node/core.hpp"
#include "actors/src/remote/connection.hpp"
#include "actors/src/remote/proxy.hpp"

namespace baton::detail {
namespace {

struct PostMessage {
  int from = 0;
  int to = 0;
  Value message;
};
BATON_MESSAGE(PostMessage, from, to, message)

struct TakeMessage {
  int from = 0;
  int to = 0;
};
BATON_MESSAGE(TakeMessage, from, to)

struct FetchArgument {};
BATON_MESSAGE(FetchArgument)

struct ReachBarrier {};
BATON_MESSAGE(ReachBarrier)

struct RankReturned {
  int rank = 0;
};
BATON_MESSAGE(RankReturned, rank)

Error returned_without(int rank, std::string_view doing) {
  return {ErrorKind::closed, fmt::format("rank {} has returned without {}", rank, doing)};
}

Error nothing_from(int rank) { return returned_without(rank, "sending another message"); }

void check_rank(int rank, int size) {
  if (rank >= 0 && rank < size) return;
  throw Error(ErrorKind::invalid_argument,
              fmt::format("there is no rank {}: they are from 0 to {}", rank, size - 1));
}

}  // namespace

class RankCoordinator {
 public:
  using Accepts = Messages<PostMessage, TakeMessage, FetchArgument, ReachBarrier, RankReturned>;

  RankCoordinator(int size, Value argument) : size_(size), argument_(std::move(argument)) {}

  Result<void> handle(PostMessage post) {
    Route& route = routes_[{post.from, post.to}];
    if (!route.receivers.empty()) {
      pop(route.receivers).reply(std::move(post.message));
    } else if (route.messages.size() < testing::Rank::kMaxUnreceived) {
      route.messages.push_back(std::move(post.message));
    } else {
      return Error(ErrorKind::full, fmt::format("rank {} has yet to receive {} messages from {}",
                                                post.to, route.messages.size(), post.from));
    }
    return {};
  }

  Future<Value> handle(TakeMessage take, Context& context) {
    auto [promise, future] = context.defer<Value>();
    Route& route = routes_[{take.from, take.to}];
    if (!route.messages.empty()) {
      promise.reply(pop(route.messages));
    } else if (returned_.contains(take.from)) {
      promise.fail(nothing_from(take.from));
    } else {
      route.receivers.push_back(std::move(promise));
    }
    return std::move(future);
  }

  Result<Value> handle(FetchArgument /*fetch*/) { return argument_.to<Value>(); }

  Future<void> handle(ReachBarrier /*reach*/, Context& context) {
    auto [promise, future] = context.defer<void>();
    at_barrier_.push_back(std::move(promise));
    settle_barrier();
    return std::move(future);
  }

  void handle(RankReturned returned) {
    returned_.insert(returned.rank);
    settle_barrier();
    for (auto& [ends, route] : routes_) {
      if (ends.first != returned.rank) continue;
      while (!route.receivers.empty()) pop(route.receivers).fail(nothing_from(returned.rank));
    }
  }

 private:
  /// From one rank to another. At least one of the two is empty.
  struct Route {
    std::deque<Value> messages;
    std::deque<Promise<Value>> receivers;
  };

  template <class T>
  static T pop(std::deque<T>& queue) {
    T first = std::move(queue.front());
    queue.pop_front();
    return first;
  }

  void settle_barrier() {
    if (std::cmp_equal(at_barrier_.size(), size_)) {
      while (!at_barrier_.empty()) pop(at_barrier_).reply();
    }
    while (!returned_.empty() && !at_barrier_.empty()) {
      pop(at_barrier_).fail(returned_without(*returned_.begin(), "reaching the barrier"));
    }
  }

  int size_;
  Value argument_;
  std::map<std::pair<int, int>, Route> routes_;
  std::deque<Promise<void>> at_barrier_;
  std::set<int> returned_;
};

Result<CoordinatorNode> CoordinatorNode::start(int size, Value argument) {
  auto node = BATON_TRY(Node::start({.threads = 1}));
  auto coordinator = BATON_TRY(node.spawn<RankCoordinator>(size, std::move(argument)));
  return CoordinatorNode(std::move(node), std::move(coordinator));
}

Result<void> CoordinatorNode::admit(Socket socket, Deadline deadline) const {
  Core& core = NodeAccess::core(node_);
  auto link = BATON_TRY(Link::greet(core.transport(), std::move(socket), deadline));
  BATON_TRY(core.remotes().adopt(std::move(link)));
  return {};
}

void CoordinatorNode::announce_return(int rank) const {
  coordinator_.tell(RankReturned{rank}).unwrap();
}

Result<ActorRef<RankCoordinator>> join_coordinator(const Node& node, Socket socket,
                                                   ActorId coordinator) {
  Core& core = NodeAccess::core(node);
  auto link = BATON_TRY(Link::await_hello(core.transport(), socket));
  const auto peer = link->peer();
  BATON_TRY(core.remotes().adopt(std::move(link)));
  const auto proxy = core.remotes().proxy(peer, {.id = coordinator, .name = "the other ranks"});
  return RefAccess::make<ActorRef<RankCoordinator>>(proxy->strong_ref());
}

}  // namespace baton::detail

namespace baton::testing {

void Rank::barrier() const { coordinator_.ask(detail::ReachBarrier{}).get().unwrap(); }

void Rank::post(int to, Value message) const {
  detail::check_rank(to, size_);
  // An ask, so that the message is there before this rank can be announced to have returned.
  coordinator_.ask(detail::PostMessage{number_, to, std::move(message)}).get().unwrap();
}

Value Rank::take(int from) const {
  detail::check_rank(from, size_);
  return coordinator_.ask(detail::TakeMessage{from, number_}).get().unwrap();
}

Value Rank::fetch_argument() const {
  return coordinator_.ask(detail::FetchArgument{}).get().unwrap();
}

}  // namespace baton::testing
