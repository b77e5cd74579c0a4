#include "tests/survival/role.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "tests/survival/board.hpp"
#include "transport/src/memory/ring.hpp"
#include "transport/src/os/crash_point.hpp"

namespace baton::test {
namespace {

// Not members: a process passes crash points after its actor has ended.
Score* score = nullptr;
int own_role = 0;

void spring_trap(detail::CrashPoint point) {
  if (!score->armed) return;
  const Trap& trap = score->trap;
  if (trap.role != own_role) return;
  if (trap.point != Trap::kAnyPoint && trap.point != static_cast<int>(point)) return;
  if (score->passes++ != trap.passes) return;
  score->sprung = true;
  if (trap.microseconds == 0) {
    ::raise(trap.signal);
  } else {
    ::ualarm(trap.microseconds, 0);
  }
}

}  // namespace

Role::Role(int board, int role) : role_(role), random_(role) {
  score = &Board<Score>::inherit(board);
  own_role = role;
  detail::crash_point_hook = spring_trap;
}

void Role::handle(Produce order, Context& context) {
  for (int number = 0; number < kParcels; ++number) {
    Parcel parcel{.number = number};
    if (number % 30 == 0) parcel.route = order.route;
    if (number % 20 == 1) parcel.padding.assign(detail::Ring::kMaxFrameBytes, 'x');
    for (const std::int64_t words : {8, 24, 64}) {
      parcel.tensors.push_back(Marked::make(context.node(), words, random_()).unwrap());
    }
    pass_on(std::move(parcel));
  }
}

void Role::handle(Parcel parcel) {
  const bool sound = parcel.number == score->received[role_] && parcel.tensors.size() == 3 &&
                     std::ranges::all_of(parcel.tensors, &Marked::is_intact) &&
                     parcel.padding.find_first_not_of('x') == std::string::npos;
  ++(sound ? score->received[role_] : score->faults);
  // Each role keeps other tensors, so that no hold can stand in for one that the ledger has lost.
  if (keeping_ && parcel.number % 2 == 0) held.push_back(parcel.tensors.at(role_));
  if (role_ == kProducer) return;
  for (auto& marked : parcel.tensors) marked = marked.from(1);
  pass_on(std::move(parcel));
}

void Role::pass_on(Parcel parcel) {
  if (!parcel.route.empty()) {
    next_ = parcel.route.back();
    parcel.route.pop_back();
  }
  const auto sent = next_.value().tell(std::move(parcel), kPatience);
  if (sent.is_ok()) {
    ++score->sent[role_];
  } else if (sent.error().kind() != ErrorKind::closed) {
    throw sent.error().error;
  }
}

Result<Marked> Role::handle(const Swap& swap, Context& context) {
  if (!swap.given.is_intact()) return Error("the tensor is damaged");
  return Marked::make(context.node(), 16, random_());
}

void Role::handle(Drop) {
  keeping_ = false;  // A sender that was killed may have one more parcel on its way.
  held.clear();
}

}  // namespace baton::test
