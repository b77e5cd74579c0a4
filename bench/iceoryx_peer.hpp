#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "bench/report.hpp"

namespace baton::bench {

/// Runs one of the processes below, if `arguments` say that this is one.
std::optional<int> host_iceoryx(const std::vector<std::string_view>& arguments);

/// iceoryx doing what the benchmark has Baton do, at its fastest: untyped ports that poll. It
/// starts its own `iox-roudi` and a follower process, and stops both.
class IceoryxPeer {
 public:
  IceoryxPeer();
  IceoryxPeer(const IceoryxPeer&) = delete;
  IceoryxPeer& operator=(const IceoryxPeer&) = delete;
  ~IceoryxPeer();

  /// The follower polls only during such a round, so that it takes no core from Baton.
  Round running(Round round);

  /// Each sends `value` in a fresh chunk, which the follower reads and releases.
  std::int64_t ask(std::int64_t value, std::int64_t bytes = 64);
  void tell(std::int64_t value);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// This process as a producer, with a relay and a consumer. A subscriber cannot publish a chunk, so
/// the relay copies. The three share the cores, so they yield when they find nothing.
class IceoryxRelay {
 public:
  static constexpr std::uint32_t kBytes = 1U << 20;

  IceoryxRelay();
  IceoryxRelay(const IceoryxRelay&) = delete;
  IceoryxRelay& operator=(const IceoryxRelay&) = delete;
  ~IceoryxRelay();

  /// The microseconds for each chunk of a round. The other processes run only meanwhile.
  double time_round();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::bench
