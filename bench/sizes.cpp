// The round trip against the size of its tensor, beside iceoryx and beside a socket, which copies.
// The reply is small at every size: a fresh tensor or chunk of 64 B, or eight bytes on the socket.

#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <deque>
#include <utility>

#include "bench/benchmarks.hpp"
#include "bench/chart.hpp"
#include "bench/iceoryx_peer.hpp"
#include "bench/process.hpp"

namespace baton::bench {
namespace {

constexpr int kSizeRounds = 15;
constexpr std::int64_t kTripsPerSize = 5'000;
constexpr std::array<std::int64_t, 7> kSizes = {64,      2 << 10,  32 << 10, 1 << 20,
                                                8 << 20, 64 << 20, 1 << 30};

/// A child that reads messages of one size from a Unix socket, and answers with their first value.
class SocketPeer {
 public:
  static constexpr std::int64_t kMostBytes = 64 << 20;

  explicit SocketPeer(std::int64_t bytes) : values_(bytes / sizeof(std::int64_t)) {}
  SocketPeer(const SocketPeer&) = delete;
  SocketPeer& operator=(const SocketPeer&) = delete;
  ~SocketPeer() {
    for (const int end : ends_) ::close(end);
  }

  std::int64_t ask(std::int64_t value) {
    values_.front() = value;
    ::send(ends_[0], values_.data(), std::span(values_).size_bytes(), 0);
    std::int64_t answer = -1;
    ::recv(ends_[0], &answer, sizeof(answer), MSG_WAITALL);
    return answer;
  }

 private:
  static std::array<int, 2> connect() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw std::runtime_error("cannot make a pair of sockets");
    }
    return ends;
  }

  void answer() {
    while (::recv(ends_[1], values_.data(), std::span(values_).size_bytes(), MSG_WAITALL) > 0) {
      ::send(ends_[1], values_.data(), sizeof(std::int64_t), 0);
    }
  }

  std::vector<std::int64_t> values_;
  std::array<int, 2> ends_ = connect();
  Process child_{[this] { answer(); }};
};

}  // namespace

void sizes(Report& /*report*/) {
  IceoryxPeer iceoryx;
  std::deque<SocketPeer> sockets;
  const auto node = Node::start().unwrap();
  const auto echo = node.spawn_process<Echo>().unwrap();

  std::vector<Series> all = {{"Baton"}, {"iceoryx, polling"}, {"Unix socket"}};
  std::vector<Round> rounds;
  const auto add = [&](Series& series, std::int64_t bytes, std::int64_t trips, auto ask) {
    series.points.push_back({.bytes = bytes});
    rounds.emplace_back([=] { return time_round_trips(trips, ask); });
  };
  for (const auto bytes : kSizes) {
    add(all[0], bytes, kTripsPerSize,
        [&, bytes](std::int64_t value) { return round_trip(node, echo, value, bytes); });
  }
  for (const auto bytes : kSizes) {
    if (std::cmp_greater(bytes, IceoryxRelay::kBytes)) break;
    add(all[1], bytes, kTripsPerSize,
        [&, bytes](std::int64_t value) { return iceoryx.ask(value, bytes); });
    rounds.back() = iceoryx.running(rounds.back());
  }
  for (const auto bytes : kSizes) {
    if (bytes > SocketPeer::kMostBytes) break;
    add(all[2], bytes, std::min<std::int64_t>(500, 3 * SocketPeer::kMostBytes / bytes),
        [&socket = sockets.emplace_back(bytes)](std::int64_t value) { return socket.ask(value); });
  }
  const auto samples = interleave(kSizeRounds, rounds);

  Report::heading("Round trip against size");
  auto next = samples.begin();
  for (auto& [name, points] : all) {
    for (auto& point : points) {
      Report::line(name + ", " + size_name(point.bytes), next->describe("us"));
      point.microseconds = (next++)->median();
    }
  }
  // `./dev bench --chart` sets this.
  if (const char* file = ::secure_getenv("BENCH_CHART")) write_chart(file, all);
}

}  // namespace baton::bench
