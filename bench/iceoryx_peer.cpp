#include "bench/iceoryx_peer.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iceoryx_hoofs/log/logmanager.hpp>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <stdexcept>
#include <string>
#include <thread>

namespace baton::bench {
namespace {

constexpr std::string_view kFollower = "--iceoryx-follower";

struct Payload {
  std::int64_t value;
  bool wants_reply;
};
constexpr std::uint32_t kChunkBytes = 64;

/// A process that is ended with SIGTERM when this is destroyed, or this program dies.
class Process {
 public:
  explicit Process(std::vector<std::string> command) {
    std::vector<char*> argv;
    argv.reserve(command.size() + 1);
    for (auto& word : command) argv.push_back(word.data());
    argv.push_back(nullptr);
    pid_ = ::fork();
    if (pid_ < 0) throw std::runtime_error("cannot start " + command.front());
    if (pid_ != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    const int nowhere = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
    ::dup2(nowhere, STDOUT_FILENO);
    ::dup2(nowhere, STDERR_FILENO);
    ::execv(argv.front(), argv.data());
    ::_exit(127);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    signal(SIGTERM);
    signal(SIGCONT);
    ::waitpid(pid_, nullptr, 0);
  }

  void signal(int number) const { ::kill(pid_, number); }
  void await_exit() const {
    siginfo_t info{};
    ::waitid(P_PID, pid_, &info, WEXITED | WNOWAIT);
  }
  /// Throws if it ends instead.
  void await_stop() const {
    int status = 0;
    if (::waitpid(pid_, &status, WUNTRACED) != pid_ || !WIFSTOPPED(status)) {
      throw std::runtime_error("iceoryx did not start: is another iox-roudi running?");
    }
  }

 private:
  pid_t pid_;
};

/// One process's pair of ports.
class Ports {
 public:
  Ports(const iox::RuntimeName_t& name, const iox::capro::IdString_t& out,
        const iox::capro::IdString_t& in)
      : runtime_(start_runtime(name)),
        publisher_(
            {"baton", "bench", out},
            {.subscriberTooSlowPolicy = iox::popo::ConsumerTooSlowPolicy::WAIT_FOR_CONSUMER}),
        subscriber_({"baton", "bench", in},
                    {.queueFullPolicy = iox::popo::QueueFullPolicy::BLOCK_PRODUCER}) {
    while (!publisher_.hasSubscribers() ||
           subscriber_.getSubscriptionState() != iox::SubscribeState::SUBSCRIBED) {
      std::this_thread::yield();
    }
  }

  void send(Payload payload) {
    void* chunk = publisher_.loan(kChunkBytes).value();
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

/// The daemon, with one small pool.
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
                                    "size = 128\ncount = 1024\n";
    return config_path();
  }

  Process process_;
};

}  // namespace

struct IceoryxPeer::State {
  Process follower{{"/proc/self/exe", std::string(kFollower)}};
  Ports ports{"baton-bench-leader", "ping", "pong"};
};

std::optional<int> IceoryxPeer::host(const std::vector<std::string_view>& arguments) {
  if (arguments.empty() || arguments.front() != kFollower) return std::nullopt;
  Ports ports("baton-bench-follower", "pong", "ping");
  ::kill(::getpid(), SIGSTOP);
  while (true) {
    const auto payload = ports.receive();
    if (payload.value < 0) return 0;
    if (payload.wants_reply) ports.send(payload);
  }
}

IceoryxPeer::IceoryxPeer() {
  // iceoryx's runtime is a static that talks to the daemon as it is destroyed: this one outlives
  // it.
  static const Roudi kRoudi;
  state_ = std::make_unique<State>();
  state_->follower.await_stop();
}

IceoryxPeer::~IceoryxPeer() {
  resume();
  state_->ports.send({.value = -1});
  state_->follower.await_exit();
}

void IceoryxPeer::resume() { state_->follower.signal(SIGCONT); }

void IceoryxPeer::pause() {
  state_->follower.signal(SIGSTOP);
  state_->follower.await_stop();
}

std::int64_t IceoryxPeer::ask(std::int64_t value) {
  state_->ports.send({.value = value, .wants_reply = true});
  return state_->ports.receive().value;
}

void IceoryxPeer::tell(std::int64_t value) { state_->ports.send({.value = value}); }

}  // namespace baton::bench
