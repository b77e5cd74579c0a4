#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <random>

#include "tests/survival/holdings.hpp"

namespace baton::test {

inline constexpr int kJugglers = 8;

struct Tally {
  struct alignas(64) Counts {
    std::atomic<std::int64_t> received;
    std::atomic<std::int64_t> damaged;
    std::atomic<std::int64_t> out_of_turn;
  };

  std::array<Counts, kJugglers> places;
};

class Juggler;

/// Who stands in one place of the circle. Each new process has a higher `life`.
struct Contact {
  int place = 0;
  std::uint32_t life = 0;
  ActorRef<Juggler> ref;
};
BATON_MESSAGE(Contact, place, life, ref)

struct Ball {
  std::uint32_t life = 0;
  std::uint32_t number = 0;
  Marked marked;
};
BATON_MESSAGE(Ball, life, number, marked)

/// A ball with all that is rare: refs, more tensors, and perhaps more bytes than a ring takes.
struct Bundle {
  Ball ball;
  std::vector<Contact> contacts;
  std::vector<Marked> more;
  std::string padding;
};
BATON_MESSAGE(Bundle, ball, contacts, more, padding)

/// Has it reply with a tensor of its own.
struct Mint {};
BATON_MESSAGE(Mint)

/// Tensors from outside the circle, which it treats like any that it catches.
struct Gift {
  std::vector<Marked> tensors;
};
BATON_MESSAGE(Gift, tensors)

/// Starts it throwing, until a `Drop`.
struct Play {};
BATON_MESSAGE(Play)

struct Turn {};
BATON_MESSAGE(Turn)

/// Allocates, slices, holds, forwards and drops tensors at random, as fast as the others take them.
/// It learns of those others from themselves.
class Juggler : public Holdings {
 public:
  using Accepts = Messages<Ball, Turn, Bundle, Contact, Mint, Gift, Play, Scribble, Audit, Drop>;
  using Holdings::handle;

  Juggler(int board, int place, std::uint32_t life, std::uint64_t seed);

  void handle(Ball ball);
  void handle(Turn, Context& context);
  void handle(Bundle bundle);
  void handle(Contact contact);
  Result<Marked> handle(Mint, Context& context);
  void handle(Gift gift);
  void handle(Play, Context& context);
  void handle(Drop);

 private:
  struct Partner {
    std::uint32_t life = 0;
    std::uint32_t sent = 0;
    std::optional<ActorRef<Juggler>> ref;
  };

  bool throw_to(Partner& partner, Context& context);
  Bundle bundle_with(Ball ball, Context& context);
  std::optional<Marked> pick_tensor(const Node& node);
  void keep(Marked marked);
  void check(const Marked& marked);
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }

  Tally::Counts& counts_;
  int place_;
  std::uint32_t life_;
  std::mt19937_64 random_;
  std::array<Partner, kJugglers> partners_;
  std::vector<std::uint32_t> received_;  // By the sender's life.
  bool playing_ = false;
  bool turn_due_ = false;
};

}  // namespace baton::test
