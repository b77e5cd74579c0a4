#pragma once

#include <unistd.h>

#include <baton/baton.hpp>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "bench/report.hpp"

namespace baton::bench {

struct WhoAreYou {};
BATON_MESSAGE(WhoAreYou)

/// Reads the first element of each tensor, and drops it.
struct Reader {
  using Accepts = Messages<Tensor>;
  static std::int64_t handle(const Tensor& tensor) {
    return tensor.span<std::int64_t>().unwrap().front();
  }
};

/// A new tensor that begins with `value`.
inline Tensor fresh(const Node& node, std::int64_t value, std::int64_t bytes = 64) {
  auto tensor = node.tensor<std::int64_t>({bytes / 8}).unwrap();
  tensor.span<std::int64_t>().unwrap().front() = value;
  return std::move(tensor).freeze();
}

/// Reads the first element of each tensor, drops it, and replies with a new one that begins alike.
struct Echo {
  using Accepts = Messages<Tensor>;
  static Tensor handle(const Tensor& tensor, Context& context) {
    return fresh(context.node(), Reader::handle(tensor));
  }
};

/// Sends `value` in a new tensor of `bytes`, and reads it from the new tensor that comes back.
inline std::int64_t round_trip(const Node& node, const ActorRef<Echo>& echo, std::int64_t value,
                               std::int64_t bytes = 64) {
  return Reader::handle(echo.ask(fresh(node, value, bytes)).get().unwrap());
}

/// Sends so many new tensors, and replies when the last has been read.
struct Streamer {
  using Accepts = Messages<std::int64_t>;
  void handle(std::int64_t count, Context& context) const {
    while (--count != 0) reader.tell(fresh(context.node(), count)).unwrap();
    reader.ask(fresh(context.node(), 0)).get().unwrap();
  }

  ActorRef<Reader> reader;
};

/// The microseconds that each call of `ask` takes, which has to return its argument.
std::vector<double> time_round_trips(std::int64_t trips, auto ask) {
  std::vector<double> times;
  times.reserve(trips);
  for (std::int64_t trip = 0; trip < trips; ++trip) {
    const auto start = Clock::now();
    if (ask(trip) != trip) throw std::runtime_error("a round trip came back with the wrong value");
    times.push_back(microseconds(Clock::now() - start));
  }
  return times;
}

/// Holds on to each tensor until it is killed.
struct Hoarder {
  using Accepts = Messages<Tensor, WhoAreYou>;
  void handle(Tensor tensor) { held.push_back(std::move(tensor)); }
  pid_t handle(WhoAreYou /*question*/) { return ::getpid(); }

  std::vector<Tensor> held;
};

void messaging(Report& report);
void instructions(Report& report);
void sizes(Report& report);
void waking(Report& report);
void relaying(Report& report);
void pools(Report& report);
void crowd(Report& report);
void in_process(Report& report);
void steady_state(Report& report);
void death(Report& report);
void footprint(Report& report);
void scale(Report& report);
void watching(Report& report);
void between_hosts(Report& report);
void all_reduce(Report& report);

}  // namespace baton::bench
