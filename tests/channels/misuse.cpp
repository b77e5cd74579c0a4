#include <baton/broadcast.hpp>
#include <baton/channel.hpp>
#include <baton/watch.hpp>
#include <utility>
#include <vector>

// Each macro swaps one right line for a wrong one.
void use(const baton::Node& node, baton::TensorMut tensor, baton::Receiver<int> receiver) {
#ifdef COPY_A_RECEIVER
  const auto next = receiver;
#else
  const auto next = std::move(receiver);
#endif

#ifdef WATCH_A_MUT
  node.watch(std::move(tensor)).unwrap();
#else
  node.watch(std::move(tensor).freeze()).unwrap();
#endif

#ifdef BROADCAST_A_RECEIVER
  node.broadcast<std::vector<baton::Receiver<int>>>(1).unwrap();
#else
  node.broadcast<std::vector<baton::Sender<int>>>(1).unwrap();
#endif
}
