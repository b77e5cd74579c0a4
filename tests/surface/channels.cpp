#include <sys/wait.h>
#include <unistd.h>

#include <baton/broadcast.hpp>
#include <baton/channel.hpp>
#include <baton/fork.hpp>
#include <baton/oneshot.hpp>
#include <baton/watch.hpp>
#include <baton/work_queue.hpp>

#include "tests/surface/surface.hpp"

namespace surface {

/// Sends 9 from a handler.
template <class AnySender>
void send_in_a_handler(const baton::Node& node, AnySender& sender) {
  play(node, [&](baton::Context& context) {
    sender.send(9, context);
    return node.spawn<Adder>(0)->ask(0);
  });
}

TEST_F(Surface, Channels) {
  baton::Channel<int> channel = node().channel<int>(2, baton::Overflow::wait).unwrap();
  const baton::Sender<int> sender = channel.sender;
  baton::Receiver<int> receiver = std::move(channel.receiver);
  CHECK(sender.send(1, 60s) && sender.try_send(2) && fails(sender.try_send(3), ErrorKind::full));
  std::vector<int> received;
  CHECK(receiver.recv_many(received, 8, 60s).unwrap() == 2 && received.back() == 2);
  CHECK(fails(receiver.try_recv(), ErrorKind::would_block) && receiver.fd().unwrap() > 2);
  send_in_a_handler(node(), sender);
  CHECK(receiver.recv(60s).unwrap() == 9);
  CHECK(sender.send(4) && receiver.next(60s).unwrap() == 4);
  receiver.close();
  CHECK(sender.wait_closed(60s) && sender.is_closed());
  CHECK(fails(node().channel<int>(0), ErrorKind::invalid_argument));
}

TEST_F(Surface, Forks) {
  const baton::Channel<int> channel = node().channel<int>(1).unwrap();
  const pid_t child = baton::fork_with(channel.sender, channel.receiver).unwrap();
  if (child == 0) ::_exit(0);
  CHECK(::waitpid(child, nullptr, 0) == child);
}

TEST_F(Surface, Oneshots) {
  baton::Oneshot<int> oneshot = node().oneshot<int>().unwrap();
  baton::OneshotSender<int>& sender = oneshot.sender;
  baton::OneshotReceiver<int>& receiver = oneshot.receiver;
  CHECK(receiver.fd() && sender.send(1, 60s) && receiver.try_recv().unwrap() == 1);

  oneshot = node().oneshot<int>().unwrap();
  send_in_a_handler(node(), sender);
  CHECK(receiver.recv(60s).unwrap() == 9);

  oneshot = node().oneshot<int>().unwrap();
  receiver.close();
  CHECK(sender.wait_closed(60s) && sender.is_closed());
}

TEST_F(Surface, Watches) {
  const baton::Watch<int> watch = node().watch(0).unwrap();
  const baton::WatchSender<int>& sender = watch.sender;
  baton::WatchReceiver<int> receiver = watch.receiver;
  CHECK(sender.send(1, 60s) && receiver.changed(60s) && receiver.get(60s).unwrap() == 1);
  CHECK(!sender.subscribe().get()->has_changed().unwrap());
  send_in_a_handler(node(), sender);
  CHECK(receiver.wait_for([](int value) { return value > 1; }, 60s).unwrap() == 9);
  CHECK(fails(sender.wait_closed(0s), ErrorKind::timed_out) && !sender.is_closed());
}

TEST_F(Surface, Broadcasts) {
  baton::Broadcast<int> broadcast = node().broadcast<int>(1).unwrap();
  const baton::BroadcastSender<int>& sender = broadcast.sender;
  CHECK(sender.send(1, 60s) && sender.send(2));
  const baton::BroadcastError lag = broadcast.receiver.recv(60s).error();
  CHECK(lag.kind() == ErrorKind::full && lag.missed == 1);
  CHECK(baton::Error(lag).message() == lag.error.message());
  CHECK(broadcast.receiver.try_recv().unwrap() == 2);

  baton::BroadcastReceiver<int> second = broadcast.receiver.resubscribe();
  auto third = sender.subscribe().get().unwrap();
  send_in_a_handler(node(), sender);
  CHECK(second.recv().unwrap() == 9 && third.recv().unwrap() == 9);
  CHECK(fails(sender.wait_closed(0s), ErrorKind::timed_out) && !sender.is_closed());
}

TEST_F(Surface, WorkQueues) {
  const baton::WorkQueue<int> queue = node().work_queue<int>(3).unwrap();
  const baton::WorkSender<int>& sender = queue.sender;
  const baton::WorkReceiver<int>& receiver = queue.receiver;
  CHECK(sender.send(1, 60s) && sender.send(2) && sender.try_send(3));
  CHECK(fails(sender.try_send(4), ErrorKind::full));
  CHECK(receiver.recv(60s).unwrap() == 1 && receiver.next(60s).unwrap() == 2);
  CHECK(receiver.try_recv().unwrap() == 3 && fails(receiver.try_recv(), ErrorKind::would_block));
}

}  // namespace surface
