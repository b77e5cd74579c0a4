#include "actors/src/work_queue/counters.hpp"

#include <algorithm>
#include <memory>
#include <string>

namespace baton::detail::work_queue {
namespace {

constexpr std::size_t kBytes =
    sizeof(Counters::Header) + (Counters::kMaxClients * sizeof(ClientCounters));

}  // namespace

Result<Counters> Counters::create(const Node& node, std::uint64_t capacity) {
  auto memory = BATON_TRY(node.try_tensor<std::uint8_t>({static_cast<std::int64_t>(kBytes)}));
  std::construct_at(static_cast<Header*>(memory.data()))->capacity = capacity;
  return open(std::move(memory).share());
}

Result<Counters> Counters::open(SharedTensor memory) {
  const auto bytes = BATON_TRY(memory.bytes());
  if (bytes.size() != kBytes) return Error(ErrorKind::malformed, "these are no queue's counters");
  return Counters(std::move(memory), bytes);
}

Counters::Counters(SharedTensor memory, std::span<std::byte> bytes)
    : memory_(std::move(memory)),
      header_(reinterpret_cast<Header*>(bytes.data())),
      clients_(reinterpret_cast<ClientCounters*>(bytes.subspan(sizeof(Header)).data())) {}

Result<std::uint32_t> Counters::add_client() {
  const std::uint32_t index = header_->clients;
  if (index >= kMaxClients) {
    return Error(
        ErrorKind::exhausted,
        "at most " + std::to_string(kMaxClients) +
            " processes, or ends that have travelled, can use a queue at a time: use two queues");
  }
  std::construct_at(&clients_[index]);
  ++header_->clients;
  return index;
}

std::uint64_t Counters::taken() const noexcept {
  std::uint64_t sum = header_->ring_head;
  for (const ClientCounters& one : used()) sum += one.taken();
  return sum;
}

std::uint64_t Counters::unfinished() const noexcept {
  std::uint64_t done = 0;
  for (const ClientCounters& one : used()) done += one.done;
  return put_less(done);
}

std::span<ClientCounters> Counters::used() const noexcept {
  return {clients_, std::min(header_->clients.load(), kMaxClients)};
}

std::uint64_t Counters::put_less(std::uint64_t count) const noexcept {
  std::uint64_t put = 0;
  for (const ClientCounters& one : used()) put += one.put;
  return put - std::min(put, count);
}

}  // namespace baton::detail::work_queue
