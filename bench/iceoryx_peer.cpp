#include "bench/iceoryx_peer.hpp"

#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iceoryx_hoofs/log/logmanager.hpp>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <string>
#include <thread>
#include <utility>

#include "bench/process.hpp"
#include "bench/relaying.hpp"

namespace baton::bench {
namespace {

constexpr std::string_view kFollower = "--iceoryx-follower";
constexpr const char* kNoIceoryx = "iceoryx did not start: is another iox-roudi running?";
constexpr std::string_view kRelay = "--iceoryx-relay";
constexpr std::string_view kConsumer = "--iceoryx-consumer";

/// Short enough that large chunks stay in the cache.
constexpr std::uint64_t kRelayQueue = 4;

struct Payload {
  std::int64_t value;
  bool wants_reply;
};
constexpr std::uint32_t kChunkBytes = 64;
constexpr std::size_t kLargeValues = IceoryxRelay::kBytes / sizeof(std::int64_t);

/// One process's pair of ports.
class Ports {
 public:
  Ports(const iox::RuntimeName_t& name, const iox::capro::IdString_t& out,
        const iox::capro::IdString_t& in, std::uint64_t queue = iox::MAX_SUBSCRIBER_QUEUE_CAPACITY)
      : runtime_(start_runtime(name)),
        publisher_(
            {"baton", "bench", out},
            {.subscriberTooSlowPolicy = iox::popo::ConsumerTooSlowPolicy::WAIT_FOR_CONSUMER}),
        subscriber_({"baton", "bench", in},
                    {.queueCapacity = queue,
                     .queueFullPolicy = iox::popo::QueueFullPolicy::BLOCK_PRODUCER}) {
    while (!publisher_.hasSubscribers() ||
           subscriber_.getSubscriptionState() != iox::SubscribeState::SUBSCRIBED) {
      std::this_thread::yield();
    }
  }

  void send(Payload payload, std::uint32_t bytes = kChunkBytes) {
    void* chunk = publisher_.loan(bytes).value();
    *static_cast<Payload*>(chunk) = payload;
    publisher_.publish(chunk);
  }

  Payload receive() {
    while (true) {
      const auto chunk = subscriber_.take();
      if (chunk.has_error()) continue;
      const auto payload = *static_cast<const Payload*>(chunk.value());
      subscriber_.release(chunk.value());
      return payload;
    }
  }

  void send_large(auto write) {
    void* chunk = publisher_.loan(IceoryxRelay::kBytes).value();
    write(std::span(static_cast<std::int64_t*>(chunk), kLargeValues));
    publisher_.publish(chunk);
  }

  /// `read` is given at least the first value of a chunk of either size.
  std::int64_t receive_yielding(auto read) {
    auto chunk = subscriber_.take();
    for (; chunk.has_error(); chunk = subscriber_.take()) std::this_thread::yield();
    const auto* values = static_cast<const std::int64_t*>(chunk.value());
    const auto first = *values;
    read(values);
    subscriber_.release(values);
    return first;
  }

 private:
  static iox::runtime::PoshRuntime& start_runtime(const iox::RuntimeName_t& name) {
    iox::log::LogManager::GetLogManager().SetDefaultLogLevel(
        iox::log::LogLevel::kError, iox::log::LogLevelOutput::kHideLogLevel);
    return iox::runtime::PoshRuntime::initRuntime(name);
  }

  [[maybe_unused]] iox::runtime::PoshRuntime& runtime_;
  iox::popo::UntypedPublisher publisher_;
  iox::popo::UntypedSubscriber subscriber_;
};

/// The daemon, with a pool for each size.
class Roudi {
 public:
  Roudi()
      : process_({IOX_ROUDI, "--log-level", "error", "--monitoring-mode", "off", "--config-file",
                  write_config()}) {}
  Roudi(const Roudi&) = delete;
  Roudi& operator=(const Roudi&) = delete;
  ~Roudi() { ::unlink(config_path().c_str()); }

 private:
  static std::string config_path() {
    return std::filesystem::temp_directory_path() /
           ("baton-bench-" + std::to_string(::getpid()) + ".toml");
  }
  static std::string write_config() {
    std::ofstream(config_path()) << "[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\n"
                                    "size = 128\ncount = 1024\n[[segment.mempool]]\nsize = "
                                 << IceoryxRelay::kBytes << "\ncount = 24\n";
    return config_path();
  }

  Process process_;
};

void start_roudi() {
  // iceoryx's runtime is a static that talks to the daemon as it is destroyed: this outlives it.
  static const Roudi kRoudi;
}

// Each of these ends at a value below zero.

void follow() {
  Ports ports("baton-bench-follower", "pong", "ping");
  ::kill(::getpid(), SIGSTOP);
  for (auto payload = ports.receive(); payload.value >= 0; payload = ports.receive()) {
    if (payload.wants_reply) ports.send(payload);
  }
}

void relay_chunks() {
  Ports ports("baton-bench-relay", "relayed", "produced", kRelayQueue);
  ::kill(::getpid(), SIGSTOP);
  const auto pass_on = [&](const std::int64_t* values) {
    ports.send_large([&](auto copy) { std::memcpy(copy.data(), values, copy.size_bytes()); });
  };
  while (ports.receive_yielding(pass_on) >= 0) {
  }
}

/// Answers the last chunk of a round with the time that each took.
void consume_chunks() {
  Ports ports("baton-bench-consumer", "consumed", "relayed", kRelayQueue);
  ::kill(::getpid(), SIGSTOP);
  RoundTimer timer;
  const auto check = [&](const std::int64_t* values) {
    if (sum({values, kLargeValues}) != *values * std::int64_t{kLargeValues}) std::abort();
    if (*values >= 0 && *values != timer.ended()) std::abort();
    timer.end_item();
    if (timer.ended() < RoundTimer::kItems) return;
    ports.send({.value = std::exchange(timer, {}).each().count()});
  };
  while (ports.receive_yielding(check) >= 0) {
  }
}

}  // namespace

struct IceoryxPeer::State {
  Process follower{{"/proc/self/exe", std::string(kFollower)}};
  Ports ports{"baton-bench-leader", "ping", "pong"};
};

std::optional<int> host_iceoryx(const std::vector<std::string_view>& arguments) {
  const auto role = arguments.empty() ? "" : arguments.front();
  if (role == kFollower) {
    follow();
  } else if (role == kRelay) {
    relay_chunks();
  } else if (role == kConsumer) {
    consume_chunks();
  } else {
    return std::nullopt;
  }
  return 0;
}

IceoryxPeer::IceoryxPeer() {
  start_roudi();
  state_ = std::make_unique<State>();
  state_->follower.await_stop(kNoIceoryx);
}

IceoryxPeer::~IceoryxPeer() {
  state_->follower.signal(SIGCONT);
  state_->ports.send({.value = -1});
  state_->follower.await_exit();
}

Round IceoryxPeer::running(Round round) {
  return [this, run = std::move(round)] {
    state_->follower.signal(SIGCONT);
    ask(0);
    auto samples = run();
    state_->follower.signal(SIGSTOP);
    state_->follower.await_stop(kNoIceoryx);
    return samples;
  };
}

std::int64_t IceoryxPeer::ask(std::int64_t value, std::int64_t bytes) {
  state_->ports.send({.value = value, .wants_reply = true}, static_cast<std::uint32_t>(bytes));
  return state_->ports.receive().value;
}

void IceoryxPeer::tell(std::int64_t value) { state_->ports.send({.value = value}); }

struct IceoryxRelay::State {
  void signal(int number) const {
    relay.signal(number);
    consumer.signal(number);
  }
  void await_stop() const {
    relay.await_stop(kNoIceoryx);
    consumer.await_stop(kNoIceoryx);
  }
  void produce(std::int64_t value) {
    ports.send_large([&](auto values) { fill(values, value); });
  }

  Process relay{{"/proc/self/exe", std::string(kRelay)}};
  Process consumer{{"/proc/self/exe", std::string(kConsumer)}};
  Ports ports{"baton-bench-leader", "produced", "consumed"};
};

IceoryxRelay::IceoryxRelay() {
  start_roudi();
  state_ = std::make_unique<State>();
  state_->await_stop();
}

IceoryxRelay::~IceoryxRelay() {
  state_->signal(SIGCONT);
  state_->produce(-1);
  state_->relay.await_exit();
  state_->consumer.await_exit();
}

double IceoryxRelay::time_round() {
  state_->signal(SIGCONT);
  for (std::int64_t item = 0; item < RoundTimer::kItems; ++item) state_->produce(item);
  const Clock::duration each(state_->ports.receive_yielding([](const std::int64_t* /*values*/) {}));
  state_->signal(SIGSTOP);
  state_->await_stop();
  return microseconds(each);
}

}  // namespace baton::bench
