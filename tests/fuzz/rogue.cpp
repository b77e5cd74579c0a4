#include "tests/fuzz/rogue.hpp"

#include <algorithm>
#include <atomic>

#include "actors/src/gpu/slab_view.hpp"

namespace baton::fuzz {

using detail::Fd;
using detail::Mapping;
using detail::Packet;
using detail::PoolMemory;
using detail::Socket;

Rogue::Rogue(detail::NodeId id, std::shared_ptr<detail::Peer> victim) : victim_(std::move(victim)) {
  auto [inner, outer] = Socket::pair().unwrap();
  inner_peer_socket_ = std::move(inner);
  self_ = std::make_unique<detail::Peer>(
      id, 0, std::move(outer),
      PoolMemory::open(
          detail::create_shared_memory("baton-pool", PoolMemory::file_size_for(kPoolBytes))
              .unwrap())
          .unwrap(),
      std::make_shared<detail::Epoll>(detail::Epoll::create().unwrap()));
}

void Rogue::say_hello(const Fd& memory) {
  auto [ours, theirs] = Socket::pair().unwrap();
  socket_ = std::move(ours);
  memory_ = Mapping::map(memory, sizeof(detail::LinkMemory)).unwrap();
  writer_.emplace(ring());
  self_->present(*victim_->peer_socket(), {.kind = Packet::Kind::hello}, &memory, &theirs.fd())
      .unwrap();
}

void Rogue::offer_account(const detail::Peer& owner, detail::AccountId account,
                          const Fd& journal) const {
  owner.present(socket_, {.kind = Packet::Kind::account, .account = account}, &journal).unwrap();
}

void Rogue::offer_slab(detail::AccountId account) const {
  const auto memory = detail::create_shared_memory("baton-pinned", kPoolBytes).unwrap();
  const Packet packet{.kind = Packet::Kind::slab,
                      .account = account,
                      .slab = self_->pool().slab_list().enrol(1),
                      .size = kPoolBytes,
                      .text = detail::SlabTicket().to_bytes()};
  detail::send_packet(socket_, packet, std::array{memory.get()}).unwrap();
}

Mapping Rogue::take_account(detail::AccountId account) const {
  const auto journal = new_journal();
  self_
      ->present(*victim_->peer_socket(), {.kind = Packet::Kind::account, .account = account},
                &journal)
      .unwrap();
  return detail::JournalCursor::map(journal).unwrap();
}

Fd Rogue::new_journal() {
  return detail::create_shared_memory("baton-journal", kJournalBytes).unwrap();
}

void Rogue::send(detail::FunctionRef<void(detail::OutFrame&)> build) {
  detail::OutFrame frame;
  build(frame);
  frame.copy_to(writer_->reserve(frame.size()));
  static_cast<void>(writer_->publish(frame.size()));
  send_wake_packet();
}

void Rogue::scribble(std::uint64_t size, std::uint64_t word) {
  constexpr std::size_t kWords = 32;
  auto* words = reinterpret_cast<std::uint64_t*>(writer_->reserve(kWords * sizeof(word)));
  std::fill_n(words, kWords, word);
  std::atomic_ref(words[-1]).store(size);
  send_wake_packet();
}

void Rogue::send_wake_packet() const {
  static_cast<void>(detail::send_packet(socket_, {.kind = Packet::Kind::wake}));
  static_cast<void>(victim_->send_wake_packet());
}

std::byte* Rogue::blocks() const {
  return self_->pool().address(PoolMemory::kFirstBlock, 1).unwrap();
}

void lend_storages(detail::OutFrame& frame, detail::AccountId account) {
  const auto& storages = frame.table().storages;
  for (unsigned index = 0; index < storages.size(); ++index) {
    frame.loans.push_back({.account = account,
                           .offset = PoolMemory::kFirstBlock,
                           .size = storages[index].storage->size(),
                           .block = index,
                           .is_sole = 1});
  }
}

}  // namespace baton::fuzz
