#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <random>

#include "tests/survival/holdings.hpp"

namespace baton::test {

// Tensors go from the producer through the relay to the consumer, and back to the producer.
inline constexpr int kProducer = 0;
inline constexpr int kRelay = 1;
inline constexpr int kConsumer = 2;
inline constexpr int kRoles = 3;

/// Enough to fill a journal's first chunk, and few enough for one ring to hold.
inline constexpr int kParcels = 90;

/// What befalls a role at one crash point.
struct Trap {
  static constexpr int kAnyPoint = -1;

  int role = 0;
  int point = 0;
  int passes = 0;        ///< How often it gets by unharmed first.
  int signal = 0;        ///< Raised on the spot, unless there is a delay.
  int microseconds = 0;  ///< If not zero, the process runs on for this long and then dies.
};

struct Score {
  Trap trap;
  std::atomic<bool> armed;
  std::atomic<bool> sprung;
  std::atomic<int> passes;
  std::array<std::atomic<int>, kRoles> sent;      ///< Sends that reported success.
  std::array<std::atomic<int>, kRoles> received;  ///< Parcels, whole and in their turn.
  std::atomic<int> faults;                        ///< Any others.
};

class Role;

/// The roles that parcels have yet to visit, the next one last.
using Route = std::vector<ActorRef<Role>>;

struct Parcel {
  int number = 0;
  std::vector<Marked> tensors;
  Route route;
  std::string padding;
};
BATON_MESSAGE(Parcel, number, tensors, route, padding)

struct Produce {
  Route route;
};
BATON_MESSAGE(Produce, route)

/// Asks for a tensor of the role's own in return for an intact one.
struct Swap {
  Marked given;
};
BATON_MESSAGE(Swap, given)

class Role : public Holdings {
 public:
  using Accepts = Messages<Produce, Parcel, Swap, Scribble, Audit, Drop>;
  using Holdings::handle;

  Role(int board, int role);

  void handle(Produce order, Context& context);
  void handle(Parcel parcel);
  Result<Marked> handle(const Swap& swap, Context& context);
  void handle(Drop);

 private:
  void pass_on(Parcel parcel);

  int role_;
  std::optional<ActorRef<Role>> next_;
  std::mt19937_64 random_;
  bool keeping_ = true;
};

}  // namespace baton::test
