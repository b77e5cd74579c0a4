#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace baton::bench {

/// iceoryx doing what the benchmark has Baton do, at its fastest: untyped ports that poll. It
/// starts its own `iox-roudi` and a follower process, and stops both.
class IceoryxPeer {
 public:
  /// Runs the follower, if `arguments` say that this process is one.
  static std::optional<int> host(const std::vector<std::string_view>& arguments);

  IceoryxPeer();
  IceoryxPeer(const IceoryxPeer&) = delete;
  IceoryxPeer& operator=(const IceoryxPeer&) = delete;
  ~IceoryxPeer();

  /// The follower polls only between these two, so that it takes no core from Baton.
  void resume();
  void pause();

  /// Each sends `value` in a fresh chunk of 64 bytes, which the follower reads and releases.
  std::int64_t ask(std::int64_t value);
  void tell(std::int64_t value);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace baton::bench
