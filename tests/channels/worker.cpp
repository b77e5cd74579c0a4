#include "tests/channels/worker.hpp"

#include <algorithm>

namespace baton::test {

Tensor filled(const Node& node, Number value, std::int64_t size) {
  auto tensor = node.tensor<Number>({size}).unwrap();
  std::ranges::fill(tensor.span<Number>().unwrap(), value);
  return std::move(tensor).freeze();
}

Number first_of(const Tensor& tensor) { return tensor.span<Number>().unwrap()[0]; }

bool is_readable(int fd, std::chrono::milliseconds patience) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return ::poll(&wanted, 1, static_cast<int>(patience.count())) == 1 && wanted.revents == POLLIN;
}

Numbers drain(Receiver<Number>& receiver) {
  Numbers all;
  while (true) {
    const auto count = receiver.recv_many(all, 7, kPatience);
    if (kind_of(count) == ErrorKind::closed) return all;
    static_cast<void>(count.unwrap());
  }
}

Numbers drain(const WorkReceiver<Number>& receiver) {
  Numbers all;
  while (const auto number = receiver.next(kPatience).unwrap()) all.push_back(*number);
  return all;
}

Number Worker::handle(const Produce& order) {
  Number sent = 0;
  while (sent < order.count && order.to.send(order.from + sent, kPatience)) ++sent;
  return sent;
}

void Worker::handle(const ProduceTensors& order, Context& context) {
  for (Number index = 0; index < order.count; ++index) {
    order.to.send(filled(context.node(), index), kPatience).unwrap();
  }
}

Taken Worker::handle(Take order) {
  Numbers taken;
  while (std::ssize(taken) < order.count) taken.push_back(order.from.recv(kPatience).unwrap());
  return {std::move(taken), std::move(order.from)};
}

Numbers Worker::handle(Poll order) {
  Numbers all;
  while (is_readable(order.from.fd().unwrap(), kPatience)) {
    auto number = order.from.try_recv();
    if (kind_of(number) == ErrorKind::closed) return all;
    all.push_back(number.unwrap());
  }
  throw Error("the descriptor never became readable");
}

Numbers Worker::handle(Close order) {
  const auto first = order.from.recv(kPatience).unwrap();
  order.from.close();
  auto all = drain(order.from);
  all.insert(all.begin(), first);
  return all;
}

Receiver<Number> Worker::handle(Make order, Context& context) {
  auto [sender, receiver] =
      context.node().channel<Number>(static_cast<std::uint32_t>(order.count)).unwrap();
  for (const auto number : numbers(0, order.count)) sender.try_send(number).unwrap();
  held = Hold{.sender = sender};
  return std::move(receiver);
}

Number Worker::handle(Hold ends) {
  if (ends.receiver) ends.receiver->recv(kPatience).unwrap();
  if (ends.tensors) ends.tensors->fd().unwrap();  // It settles here.
  held = std::move(ends);
  return ::getpid();
}

Number Worker::handle(Next /*next*/) {
  if (held->tensors) return first_of(held->tensors->recv(kPatience).unwrap());
  return first_of(held->listener->recv(kPatience).unwrap());
}

void Worker::handle(Increment order) {
  auto tensor = order.from.recv(kPatience).unwrap();
  ++tensor.span<Number>().unwrap()[0];
  order.to.send(std::move(tensor)).unwrap();
}

Numbers Worker::handle(Follow order) {
  Numbers seen{order.watch.get(kPatience).unwrap()};
  while (true) {
    const auto changed = order.watch.changed(kPatience);
    if (kind_of(changed) == ErrorKind::closed) return seen;
    changed.unwrap();
    seen.push_back(order.watch.get().unwrap());
  }
}

Number Worker::handle(const Set& order) {
  order.watch.send(order.value).unwrap();
  return order.watch.subscribe().get(kPatience).unwrap().get(kPatience).unwrap();
}

Numbers Worker::handle(Listen order) {
  Numbers heard;
  while (true) {
    auto tensor = order.from.recv(kPatience);
    if (kind_of(tensor) == ErrorKind::closed) return heard;
    const bool lagged = kind_of(tensor) == ErrorKind::full;
    heard.push_back(lagged ? -static_cast<Number>(tensor.error().missed) : first_of(*tensor));
  }
}

void Player::poll(Context& context) {
  const auto tensor = parameters.try_recv();
  if (kind_of(tensor) == ErrorKind::closed) return;
  if (kind_of(tensor) != ErrorKind::would_block) seen.send(first_of(*tensor), context);
  context.after(std::chrono::milliseconds(1), [this](Context& later) { poll(later); });
}

void Learner::on_start(Context& context) {
  for (Number version = 0; version < count;) {
    const auto sent = parameters.try_send(filled(context.node(), version));
    if (kind_of(sent) == ErrorKind::full) continue;
    sent.unwrap();
    ++version;
  }
  context.stop();
}

Number QueueUser::fill(const Fill& order) {
  Number sent = 0;
  while (sent < order.count && order.to.send(order.from + sent, kPatience)) ++sent;
  return sent;
}

Number QueueUser::handle(Keep ends) {
  kept = std::move(ends);
  for (Number taken = 0; kept.receiver && taken < kept.take; ++taken) {
    static_cast<void>(kept.receiver->recv(kPatience).unwrap());
  }
  return ::getpid();
}

Keep QueueUser::handle(MakeQueue /*order*/, Context& context) {
  auto [sender, receiver] = context.node().work_queue<Number>(1).unwrap();
  return {.sender = std::move(sender), .receiver = std::move(receiver)};
}

ActorRef<Worker> ChannelTest::worker(Placement placement) {
  const SpawnOptions options{.dedicated_thread = true};
  return placement == Placement::thread ? node().spawn<Worker>(options).unwrap()
                                        : node().spawn_process<Worker>(options).unwrap();
}

}  // namespace baton::test

int main(int argc, char** argv) {
  using baton::test::Learner;
  using baton::test::Player;
  using baton::test::Worker;
  return baton::testing::main<Worker, Player, Learner, baton::test::Stumbler,
                              baton::test::QueueUser>(argc, argv);
}
