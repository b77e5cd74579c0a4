#include <unistd.h>

#include <baton/actor.hpp>
#include <baton/context.hpp>
#include <baton/discovery.hpp>
#include <baton/down.hpp>
#include <baton/future.hpp>
#include <baton/options.hpp>
#include <baton/ref.hpp>
#include <baton/send_error.hpp>

#include "tests/surface/surface.hpp"

namespace surface {

using baton::Cause;
using baton::Context;

static_assert(count_from_zero({Cause::normal, Cause::error, Cause::killed, Cause::signal,
                               Cause::exit_code, Cause::link_lost, Cause::stalled}));
static_assert(count_from_zero({baton::LogLevel::info, baton::LogLevel::warning,
                               baton::LogLevel::error}));
static_assert(count_from_zero({baton::Overflow::wait, baton::Overflow::refuse,
                               baton::Overflow::drop_oldest}));
static_assert(count_from_zero({baton::GpuSharing::best, baton::GpuSharing::classic,
                               baton::GpuSharing::staging}));

TEST_F(Surface, Nodes) {
  const baton::GpuOptions gpu{.pool_bytes = 1 << 21, .sharing = baton::GpuSharing::staging};
  const baton::HostOptions hosts{.credentials = path("keys"), .lost_after = 1s, .unpickle = false};
  CHECK(baton::make_credentials(hosts.credentials));
  baton::NodeOptions options{.threads = 1,
                             .pool_bytes = 1 << 20,
                             .on_log = [](baton::LogLevel /*level*/, std::string_view /*text*/) {},
                             .stall_after = 1s,
                             .trusted_users = {::getuid()},
                             .gpu = gpu,
                             .inspectable = false,
                             .hosts = hosts,
                             .stop_timeout = 30s};
  auto mine = baton::Node::start().unwrap();
  mine = baton::Node::start(options).unwrap();
  mine.shutdown();
  CHECK(mine.stats().pool_bytes == 1 << 20 && fails(mine.spawn<Adder>(0), ErrorKind::closed));

  options.threads = baton::NodeOptions::kMaxThreads + 1;
  CHECK(fails(baton::Node::start(options), ErrorKind::invalid_argument));
}

TEST_F(Surface, Spawning) {
  baton::SpawnOptions options{.name = "adder",
                              .mailbox = 8,
                              .overflow = baton::Overflow::refuse,
                              .dedicated_thread = true,
                              .executable = "",
                              .environment = {{"SURFACE", "1"}},
                              .threads = 1,
                              .pool_bytes = 1 << 20,
                              .gpu = {},
                              .start_timeout = 60s,
                              .kill_when_stalled_for = 60s};
  CHECK(node().spawn<Adder>(options, 1)->name() == "adder");
  CHECK(node().spawn_process<Adder>(1)->ask(1).get().unwrap() == 2);
  CHECK(node().spawn_process<Adder>(options, 2)->ask(1).get().unwrap() == 3);
  const auto other = node().spawn_command<Adding>({"/proc/self/exe", "--adder"}, options, 3);
  CHECK(other->ask(1).get().unwrap() == 4);

  options.mailbox = baton::SpawnOptions::kMaxMailbox + 1;
  CHECK(fails(node().spawn<Adder>(options, 1), ErrorKind::invalid_argument));
  static_assert(baton::SpawnOptions::kMaxNameBytes >= 200);
}

TEST_F(Surface, Sending) {
  const AdderRef adder = node().spawn<Adder>(0).unwrap();
  CHECK(baton::may_block() && adder.tell(1) && adder.tell(1, 60s) && adder.try_tell(1));
  CHECK(adder.ask(1, 60s).get(60s).unwrap() == 4 && adder.try_ask(1).get().unwrap() == 5);
  CHECK(fails(adder.ask(-1).get(), ErrorKind::failed));

  const Adding recipient = adder;
  CHECK(recipient.tell(1, 60s) && recipient.try_tell(1));
  const baton::Future<int> earlier = recipient.try_ask(1);
  CHECK(recipient.ask(1, 60s).get().unwrap() == 9 && earlier.is_ready());

  const baton::WeakRef<Adder> weak = adder.downgrade();
  CHECK(weak.upgrade() == adder && !baton::WeakRef<Adder>().upgrade());

  adder.drain();
  CHECK(adder.join(60s)->is_normal());
  const baton::SendResult<int> sent = adder.tell(7);
  const baton::SendError<int>& refusal = sent.error();
  CHECK(refusal.kind() == ErrorKind::closed && refusal.message == 7);
  CHECK(baton::Error(refusal).message() == refusal.error.message());
}

TEST_F(Surface, Endings) {
  const baton::AnyRef first = node().spawn<Adder>({.name = "first"}, 0).unwrap();
  const baton::AnyRef second = node().spawn<Adder>(0).unwrap();
  const baton::ActorId id = first.id();
  CHECK(id.node == second.id().node && id.number < second.id().number && id < second.id());

  first.kill();
  const baton::Down down = node().monitor(first).get().unwrap();
  CHECK(down.actor == id && down.name == "first");
  CHECK(to_string(down) == "\"first\" was killed" && printed(down) == to_string(down));
  CHECK(printed(down.reason.cause) == "killed");

  second.stop();
  const baton::Reason reason = second.join().unwrap();
  CHECK(reason.cause == Cause::normal && reason.code == 0 && reason.text.empty());
  CHECK(printed(reason) == to_string(reason));
}

TEST_F(Surface, ContextsSendAndDefer) {
  const AdderRef adder = node().spawn<Adder>(0).unwrap();
  const int reply = play(node(), [&](Context& context) {
    CHECK(!baton::may_block() && context.node().stats().actors == 2);
    CHECK(context.self() == context.self<Player>());
    context.tell(adder, 1);
    context.tell(Adding(adder), 2);

    baton::Deferred<void> nothing = context.defer<void>();
    nothing.promise.reply();
    CHECK(nothing.future.get());
    auto [refused, refusal] = context.defer<int>();
    refused.fail(baton::Error("no"));
    CHECK(fails(refusal.get(), ErrorKind::failed));

    auto later = context.defer<int>();
    context.then(adder.ask(3), [kept = std::move(later.promise)](baton::Result<int> sum) mutable {
      baton::Promise<int>& promise = kept;
      CHECK(!promise.is_asker_gone());
      promise.reply(sum.unwrap());
    });
    return std::move(later.future);
  });
  CHECK(reply == 6);
}

TEST_F(Surface, ContextsKeepTime) {
  const int reply = play(node(), [](Context& context) {
    const baton::TimerId timer = context.after(0s, [] { CHECK(false); });
    context.cancel(timer);
    auto later = context.defer<int>();
    context.every(1ms, [promise = std::move(later.promise)](Context& again) mutable {
      promise.reply(1);
      again.stop();
    });
    return std::move(later.future);
  });
  CHECK(reply == 1);
}

/// Has every hook, and reports each that is called.
struct Witness {
  using Accepts = baton::Messages<>;

  Witness(Adding to_watch, baton::Sender<std::string> to)
      : watched(std::move(to_watch)), reports(std::move(to)) {}

  void on_start(Context& context) const {
    context.link(watched);
    context.monitor(watched);
    context.demonitor(watched);
    CHECK(context.deadline().length().count() > 0);
    context.monitor(watched);
    report("started");
  }
  void on_down(const baton::Down& down, Context& context) const {
    report("down " + down.name);
    context.tell(watched, 7);
  }
  void on_stalled(const baton::Stalled& stalled) const {
    CHECK(stalled.actor == watched.id() && stalled.duration >= 10ms);
    report("stalled " + stalled.name);
  }
  void on_undelivered(baton::Undelivered letter, Context& context) const {
    CHECK(letter.to() == watched && letter.error().kind() == ErrorKind::closed);
    report("undelivered " + std::to_string(letter.take<int>().unwrap()));
    context.stop();
  }
  void on_stop(const baton::Reason& reason) const { report(reason.is_normal() ? "stopped" : "?"); }

  void report(std::string text) const { reports.send(std::move(text)).unwrap(); }

  Adding watched;
  baton::Sender<std::string> reports;
};

TEST_F(Surface, Hooks) {
  start_node({.stall_after = 10ms});
  auto [sender, reports] = node().channel<std::string>(8).unwrap();
  const auto far = baton::Node::start().unwrap();
  auto gate = far.oneshot<int>().unwrap();
  const auto script = [&](Context& context) {
    auto later = context.defer<int>();
    later.promise.reply(gate.receiver.recv().unwrap());
    return std::move(later.future);
  };
  const auto address = "unix:" + path("socket");
  const auto player =
      far.spawn<Player>({.name = "slow", .dedicated_thread = true}, script).unwrap();
  CHECK(far.listen(address) && far.expose("player", player));
  const auto slow = node().lookup<Adding>(address, "player", 60s).unwrap();

  const auto witness = node().spawn<Witness>(slow, sender).unwrap();
  CHECK(reports.recv().unwrap() == "started");
  auto reply = slow.ask(0);
  CHECK(reports.recv().unwrap() == "stalled slow");
  CHECK(gate.sender.send(1) && reply.get());
  slow.stop();
  CHECK(reports.recv().unwrap() == "down slow");
  CHECK(reports.recv().unwrap() == "undelivered 7");
  CHECK(reports.recv().unwrap() == "stopped");
}

TEST_F(Surface, Discovery) {
  const auto address = "unix:" + path("socket");
  const auto client = baton::Node::start().unwrap();
  CHECK(node().listen(address) && node().expose("adder", node().spawn<Adder>(1).unwrap()));
  CHECK(client.lookup<Adding>(address, "adder", 60s)->ask(1).get().unwrap() == 2);
  node().withdraw("adder");
  CHECK(fails(client.lookup<Adding>(address, "adder", 10ms), ErrorKind::timed_out));

  const Tensor tensor = node().copy_of(counted({2})).unwrap().freeze();
  baton::TensorExport offer = node().export_tensor(Tensor()).unwrap();
  offer = node().export_tensor(tensor).unwrap();
  CHECK(offer.bytes().size() <= baton::TensorExport::kMaxBytes);
  CHECK(floats_of(*client.import_tensor<Tensor>(offer.bytes(), 60s)) == Floats{0, 1});
}

}  // namespace surface
