#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <baton/testing.hpp>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "tests/actors/far_host.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/support/support.hpp"

// The actors that these tests play with, and the fixture that places them.

namespace baton::test {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using baton::testing::eventually;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Holds up a handler, in any process, until the test opens it.
struct Gate {
  static Gate make(const Node& node) {
    auto flags = node.copy_of(std::vector<int>{0, 0}, {2}).unwrap();
    return {std::move(flags).share()};
  }

  [[nodiscard]] std::atomic_ref<int> flag(int index) const {
    return std::atomic_ref(*flags.at<int>({index}).unwrap());
  }
  [[nodiscard]] bool is_entered() const { return flag(0) != 0; }
  void open() const { flag(1) = 1; }
  void pass() const {
    flag(0) = 1;
    while (flag(1) == 0) std::this_thread::sleep_for(1ms);
  }

  SharedTensor flags;
};
BATON_MESSAGE(Gate, flags)

struct Recall {};
BATON_MESSAGE(Recall)

struct WhoAreYou {};
BATON_MESSAGE(WhoAreYou)

struct Misbehave {
  enum class How : std::uint8_t { fail, raise, segfault, exit, stop };
  How how;
};
BATON_MESSAGE(Misbehave, how)

/// Has a puppet send the numbers from 0 up to `count`.
struct Recite {
  Recipient<int> to;
  int count;
};
BATON_MESSAGE(Recite, to, count)

struct Delegate {
  Recipient<int, int> to;
  int number;
};
BATON_MESSAGE(Delegate, to, number)

struct Await {};
BATON_MESSAGE(Await)

struct Settle {
  std::optional<int> reply;
};
BATON_MESSAGE(Settle, reply)

struct Observe {
  AnyRef actor;
  bool link = false;
};
BATON_MESSAGE(Observe, actor, link)

/// Does as it is told, and keeps a diary of what happens to it.
class Puppet {
 public:
  using Accepts = Messages<int, std::string, Recall, WhoAreYou, Gate, Misbehave, Recite, Delegate,
                           Await, Settle, Observe, FarGate>;

  int handle(int number) {
    diary_.push_back(std::to_string(number));
    return 2 * number;
  }
  std::string handle(std::string text) { return text; }
  std::vector<std::string> handle(Recall /*message*/) { return diary_; }
  pid_t handle(WhoAreYou /*message*/) { return ::getpid(); }
  void handle(const Gate& gate) { gate.pass(); }
  void handle(const FarGate& gate) { Gate{gate.flags()}.pass(); }

  Result<int> handle(Misbehave order, Context& context) {
    using enum Misbehave::How;
    if (order.how == raise) throw std::runtime_error("out of\ncheese");
    if (order.how == exit) ::_exit(7);
    if (order.how == stop) context.stop();
    if (order.how == segfault) {
      std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would turn it into an exit code.
      std::raise(SIGSEGV);
    }
    return Error(ErrorKind::not_found, "no such cheese");
  }

  void handle(const Recite& order, Context& context) {
    for (int number = 0; number < order.count; ++number) context.tell(order.to, number);
  }
  Future<int> handle(const Delegate& order) { return order.to.ask(order.number); }

  Future<int> handle(Await /*message*/, Context& context) {
    auto [promise, future] = context.defer<int>();
    promise_ = std::move(promise);
    return std::move(future);
  }
  void handle(Settle order) {
    if (order.reply) promise_.reply(*order.reply);
    promise_ = {};
  }

  void handle(const Observe& order, Context& context) {
    order.link ? context.link(order.actor) : context.monitor(order.actor);
  }
  void on_down(const Down& down) { diary_.push_back(to_string(down)); }
  void on_stalled(const Stalled& stalled) { diary_.push_back(stalled.name + " stalled"); }
  void on_undelivered(Undelivered what) {
    diary_.push_back("undelivered " + std::to_string(what.take<int>().unwrap()) + ": " +
                     std::string(to_string(what.error().kind())));
  }

 private:
  std::vector<std::string> diary_;
  Promise<int> promise_;
};

/// Runs a function of the test's as its only handler. It cannot have a process of its own.
struct Script {
  using Accepts = Messages<Recall>;
  void handle(Recall /*message*/, Context& context) const { play(context); }

  std::function<void(Context&)> play;
};

struct Fill {
  SharedTensor whole;
  SharedTensor view;
  float value;
};
BATON_MESSAGE(Fill, whole, view, value)

struct Keep {
  std::vector<Tensor> tensors;
};
BATON_MESSAGE(Keep, tensors)

struct PassOn {
  Recipient<Keep> to;
  std::vector<Tensor> tensors;
};
BATON_MESSAGE(PassOn, to, tensors)

/// Has a keeper send, out of its own pool, `count` floats that are all `value`.
struct Produce {
  Recipient<PassOn> relay;
  Recipient<Keep> to;
  std::int64_t count;
  float value;
};
BATON_MESSAGE(Produce, relay, to, count, value)

struct Census {};
BATON_MESSAGE(Census)

inline TensorMut filled(const Node& node, Shape shape, float value) {
  auto tensor = node.tensor<float>(shape).unwrap();
  std::ranges::fill(tensor.span<float>().unwrap(), value);
  return tensor;
}

inline std::vector<float> values_of(const detail::TensorBase& tensor) {
  std::vector<float> values(tensor.numel());
  detail::gather(detail::TensorAccess::storage(tensor)->data(),
                 detail::TensorAccess::layout(tensor), reinterpret_cast<std::byte*>(values.data()));
  return values;
}

/// Makes, changes, holds and passes on tensors.
class Keeper {
 public:
  using Accepts =
      Messages<Fill, Keep, PassOn, Produce, Recall, Census, WhoAreYou, TensorMut, Tensor>;

  Keeper() = default;
  explicit Keeper(const SharedTensor& add_three_to) {
    for (float& value : add_three_to.span<float>().unwrap()) value += 3;
  }

  /// Replies with a new tensor that says whether the two share a storage.
  Tensor handle(const Fill& order, Context& context) {
    std::ranges::fill(order.whole.span<float>().unwrap(), order.value);
    return filled(context.node(), {1}, order.whole.same_storage(order.view) ? 1 : 0).freeze();
  }
  void handle(Keep order) { kept_ = std::move(order.tensors); }
  void handle(PassOn order, Context& context) {
    kept_ = order.tensors;
    context.tell(order.to, Keep{std::move(order.tensors)});
  }
  void handle(const Produce& order, Context& context) {
    auto tensor = filled(context.node(), {order.count}, order.value).freeze();
    context.tell(order.relay, PassOn{order.to, {std::move(tensor)}});
  }
  std::vector<Tensor> handle(Recall /*message*/) { return kept_; }
  pid_t handle(WhoAreYou /*message*/) { return ::getpid(); }

  /// Live blocks and bytes copied.
  std::pair<std::uint64_t, std::uint64_t> handle(Census /*message*/, Context& context) {
    const auto stats = context.node().stats();
    return {stats.live_blocks, stats.bytes_copied};
  }

  TensorMut handle(TensorMut tensor) {
    for (float& value : tensor.span<float>().unwrap()) value += 1;
    return tensor;
  }
  bool handle(Tensor tensor) { return std::move(tensor).try_into_mut().is_ok(); }

 private:
  std::vector<Tensor> kept_;
};

/// Can go wrong at each step of starting.
struct Fussy {
  using Accepts = Messages<>;

  explicit Fussy(std::string step) : fails_in(std::move(step)) {
    if (fails_in == "constructor") throw std::runtime_error("not today");
    if (fails_in == "hanging") ::pause();
    if (fails_in == "exit") static_cast<void>(std::atexit(hang_in_exit));
  }
  static void hang_in_exit() {
    ::pthread_setname_np(::pthread_self(), "exiting");
    ::pause();
  }
  [[nodiscard]] Result<void> on_start() const {
    if (fails_in == "on_start") return Error("not now");
    return {};
  }

  std::string fails_in;
};

/// Spawns a line of descendants, each of which ends up stuck in a handler, and replies with all
/// their process ids.
struct Ancestor {
  using Accepts = Messages<int, Await, WhoAreYou, std::string>;

  std::vector<pid_t> handle(int generations, Context& context) {
    std::vector<pid_t> line;
    if (generations > 0) {
      child = context.node().spawn_process<Ancestor>({.dedicated_thread = true}).unwrap();
      line = child->ask(generations - 1).get().unwrap();
      child->tell(Await{}).unwrap();
    }
    line.push_back(::getpid());
    return line;
  }
  void handle(Await /*message*/) { ::pause(); }
  pid_t handle(WhoAreYou /*message*/) { return ::getpid(); }
  Result<AnyRef> handle(const std::string& step, Context& context) {
    return BATON_TRY(context.node().spawn_process<Fussy>(step));
  }

  std::optional<ActorRef<Ancestor>> child;
};

enum class Placement : std::uint8_t { worker, thread, process, host };

/// Each test runs with its actors on the shared workers, on threads and in processes of their own,
/// and on the workers of another host.
class Placed : public baton::testing::Test, public ::testing::WithParamInterface<Placement> {
 protected:
  template <class A = Puppet, class... Args>
  Result<ActorRef<A>> try_spawn(SpawnOptions options = {}, Args... args) {
    if constexpr (std::constructible_from<std::string, Args...>) {
      if (far_) {
        return far_->spawn<A>({.name = options.name,
                               .mailbox = options.mailbox,
                               .overflow = options.overflow,
                               .argument = std::string(args...)});
      }
    }
    options.dedicated_thread = GetParam() == Placement::thread;
    if (GetParam() == Placement::process) return node().spawn_process<A>(options, args...);
    return node().spawn<A>(options, args...);
  }
  template <class A = Puppet, class... Args>
  ActorRef<A> spawn(SpawnOptions options = {}, Args... args) {
    return try_spawn<A>(std::move(options), args...).unwrap();
  }

  void SetUp() override {
    if (GetParam() == Placement::host) far_.emplace().start();
    // Some workers are held at gates.
    start_node({.threads = 3, .hosts = far_ ? far_->options() : HostOptions()});
    if (far_) far_->connect(node());
  }

  static bool is_in_this_process() { return GetParam() < Placement::process; }

  /// A host keeps its log to itself.
  std::vector<std::string> log_of_actors() { return far_ ? far_->log() : log(); }

 private:
  std::optional<FarHost> far_;
};

inline std::string name_of(const ::testing::TestParamInfo<Placement>& placed) {
  static constexpr std::array kNames = {"Worker", "Thread", "Process", "Host"};
  return kNames.at(static_cast<std::size_t>(placed.param));
}

#define BATON_TEST_EVERY_PLACEMENT(Suite)                                          \
  INSTANTIATE_TEST_SUITE_P(Every, Suite,                                           \
                           ::testing::Values(Placement::worker, Placement::thread, \
                                             Placement::process, Placement::host), \
                           name_of)

#define BATON_TEST_EVERY_PLACEMENT_ON_ONE_HOST(Suite)                                            \
  INSTANTIATE_TEST_SUITE_P(                                                                      \
      Every, Suite, ::testing::Values(Placement::worker, Placement::thread, Placement::process), \
      name_of)

/// Has `puppet` stuck in a handler, with an empty mailbox, until the result is opened or destroyed.
class Held {
 public:
  Held(const Node& node, const ActorRef<Puppet>& puppet) : gate_(Gate::make(node)) {
    if (puppet.tell(gate_).is_err()) puppet.tell(FarHost::current()->lend(gate_.flags)).unwrap();
    EXPECT_TRUE(eventually([&] { return gate_.is_entered(); }));
    catch_up();
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() { open(); }

  void open() const {
    catch_up();
    gate_.open();
  }

 private:
  /// The gate is faster than a network.
  static void catch_up() {
    if (const auto* far = FarHost::current()) far->sync();
  }

  Gate gate_;
};

inline std::vector<std::string> diary_of(const ActorRef<Puppet>& puppet) {
  return puppet.ask(Recall{}).get().unwrap();
}

/// The diary, once it has `lines`.
inline std::vector<std::string> diary_of(const ActorRef<Puppet>& puppet, std::size_t lines) {
  EXPECT_TRUE(eventually([&] { return diary_of(puppet).size() >= lines; }));
  return diary_of(puppet);
}

inline std::vector<std::string> numbers_below(int count) {
  std::vector<std::string> numbers;
  numbers.reserve(count);
  for (int number = 0; number < count; ++number) numbers.push_back(std::to_string(number));
  return numbers;
}

template <class A>
pid_t pid_of(const ActorRef<A>& actor) {
  return actor.ask(WhoAreYou{}).get().unwrap();
}

}  // namespace baton::test
