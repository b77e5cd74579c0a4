#include "tests/survival/juggler.hpp"

#include "tests/survival/board.hpp"
#include "transport/src/memory/ring.hpp"

namespace baton::test {
namespace {

constexpr std::size_t kMostHeld = 64;
constexpr int kThrowsPerPartner = 32;

}  // namespace

Juggler::Juggler(int board, int place, std::uint32_t life, std::uint64_t seed)
    : counts_(Board<Tally>::inherit(board).places.at(place)),
      place_(place),
      life_(life),
      random_(seed) {}

void Juggler::handle(Ball ball) {
  if (ball.life >= received_.size()) received_.resize(ball.life + 1);
  if (ball.number != received_[ball.life]++) ++counts_.out_of_turn;
  ++counts_.received;
  keep(std::move(ball.marked));
}

void Juggler::handle(Bundle bundle) {
  handle(std::move(bundle.ball));
  for (auto& contact : bundle.contacts) handle(std::move(contact));
  for (auto& marked : bundle.more) keep(std::move(marked));
  if (bundle.padding.find_first_not_of('x') != std::string::npos) ++counts_.damaged;
}

void Juggler::handle(Contact contact) {
  Partner& partner = partners_.at(contact.place);
  if (contact.place == place_ || contact.life <= partner.life) return;
  partner = {.life = contact.life, .ref = std::move(contact.ref)};
}

Result<Marked> Juggler::handle(Mint, Context& context) {
  const auto words = static_cast<std::int64_t>(1 + below(below(4) == 0 ? 16'384 : 32));
  return Marked::make(context.node(), words, random_());
}

void Juggler::handle(Gift gift) {
  for (auto& marked : gift.tensors) keep(std::move(marked));
}

void Juggler::handle(Play, Context& context) {
  playing_ = true;
  if (!turn_due_) handle(Turn{}, context);
}

void Juggler::handle(Drop) {
  playing_ = false;
  for (const auto& marked : std::exchange(held, {})) check(marked);
}

void Juggler::handle(Turn, Context& context) {
  turn_due_ = playing_;
  if (!playing_) return;
  bool any = false;
  for (Partner& partner : partners_) {
    for (auto left = below(2 * kThrowsPerPartner); left != 0 && throw_to(partner, context);
         --left) {
      any = true;
    }
  }
  if (any) return context.tell(context.self<Juggler>(), Turn{});
  context.after(std::chrono::milliseconds(1), [this](Context& later) { handle(Turn{}, later); });
}

/// Never waits: in a circle, that could be a deadlock.
bool Juggler::throw_to(Partner& partner, Context& context) {
  auto marked = partner.ref ? pick_tensor(context.node()) : std::nullopt;
  if (!marked) return false;
  const auto send = [&](auto message) {
    const auto sent = partner.ref->try_tell(std::move(message));
    if (sent.is_ok()) {
      ++partner.sent;
    } else if (sent.error().kind() == ErrorKind::closed) {
      partner.ref.reset();
    } else if (sent.error().kind() != ErrorKind::full) {
      throw sent.error().error;
    }
    return sent.is_ok();
  };
  Ball ball{life_, partner.sent, *std::move(marked)};
  if (partner.sent != 0 && below(256) != 0) return send(std::move(ball));
  return send(bundle_with(std::move(ball), context));
}

Bundle Juggler::bundle_with(Ball ball, Context& context) {
  Bundle bundle{.ball = std::move(ball), .contacts = {{place_, life_, context.self<Juggler>()}}};
  const auto place = static_cast<int>(below(kJugglers));
  if (const Partner& other = partners_.at(place); other.ref) {
    bundle.contacts.push_back({place, other.life, *other.ref});
  }
  for (auto left = below(4); left != 0; --left) {
    if (auto marked = pick_tensor(context.node())) bundle.more.push_back(*std::move(marked));
  }
  if (below(8) == 0) bundle.padding.assign(detail::Ring::kMaxFrameBytes, 'x');
  return bundle;
}

std::optional<Marked> Juggler::pick_tensor(const Node& node) {
  if (below(2) == 0) {
    const auto words = static_cast<std::int64_t>(1 + below(below(1024) == 0 ? 8192 : 32));
    if (auto fresh = Marked::make(node, words, random_())) return *std::move(fresh);
  }
  if (held.empty()) return std::nullopt;
  const Marked& old = held[below(held.size())];
  return below(4) == 0 ? old.from(static_cast<std::int64_t>(below(old.tensor.numel()))) : old;
}

void Juggler::keep(Marked marked) {
  check(marked);
  if (!playing_ || below(2) == 0) return;
  if (held.size() < kMostHeld) return held.push_back(std::move(marked));
  // Low places are taken far less often than high ones, so some tensors stay for many kills.
  const auto place = std::max({below(kMostHeld), below(kMostHeld), below(kMostHeld)});
  check(std::exchange(held[place], std::move(marked)));
}

void Juggler::check(const Marked& marked) {
  if (!marked.is_intact()) ++counts_.damaged;
}

}  // namespace baton::test
