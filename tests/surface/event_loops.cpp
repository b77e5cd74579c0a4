#include <baton/interface.hpp>
#include <baton/select.hpp>
#include <future>

#include "tests/surface/surface.hpp"

namespace surface {
namespace {

TEST_F(Surface, Cancellation) {
  baton::Promise<int> promise;
  const int seen = play(node(), [&](baton::Context& context) {
    auto deferred = context.defer<int>();
    promise = std::move(deferred.promise);
    CHECK(!promise.is_cancelled() && deferred.future.cancel() && promise.is_cancelled());
    CHECK(fails(deferred.future.get(), ErrorKind::cancelled));
    return context.node().spawn<Adder>(1)->ask(0);
  });
  CHECK(seen == 1);
}

TEST_F(Surface, EventLoops) {
  using Summing = baton::Interface<baton::Handles<int, int>>;
  static_assert(std::same_as<Summing::Accepts, baton::Messages<int>>);
  const baton::ActorRef<Summing> adder = node().spawn<Adder>(0).unwrap();

  std::promise<int> total;
  adder.ask(1).on_ready([&](baton::Result<int> reply) { total.set_value(reply.unwrap()); });
  CHECK(total.get_future().get() == 1);

  auto watch = node().watch(0).unwrap();
  auto broadcast = node().broadcast<int>(1).unwrap();
  auto reply = adder.ask(1);
  CHECK(reply.fd().is_ok() && watch.receiver.fd().is_ok() && broadcast.receiver.fd().is_ok());
  CHECK(baton::select(watch.receiver, reply).unwrap() == 1);
  CHECK(fails(baton::select(0s, watch.receiver), ErrorKind::timed_out));

  baton::Selector first(watch.receiver);
  baton::Selector selector = std::move(first);
  first = baton::Selector();
  const std::size_t key = selector.add(reply);
  selector.remove(0);
  CHECK(selector.next(30s).unwrap() == key && selector.empty());
}

}  // namespace
}  // namespace surface
