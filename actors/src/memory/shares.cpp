#include "actors/src/memory/shares.hpp"

#include <algorithm>
#include <map>

#include "actors/src/gpu/slab_pool.hpp"
#include "transport/src/ledger/loan_account.hpp"

namespace baton::detail {
namespace {

constexpr std::string_view kPageLockedMemory = "page-locked";

std::string memory_of_slab(Slab* slab) {
  if (slab == nullptr) return std::string(kHostMemory);
  const auto ticket = slab->view<SlabView>().ticket();
  if (ticket.is_err()) return "unknown";
  return (*ticket)->kind == SlabKind::pinned ? std::string(kPageLockedMemory)
                                             : format_uuid((*ticket)->gpu);
}

/// Adds up blocks by node and slab, which is quick enough to do under the ledger's lock.
class ShareSums {
 public:
  /// A block that is added twice in a row for one node counts once: a node may have it by two ways.
  void add_block(const Peer& node, const std::shared_ptr<Slab>& slab, BlockId id,
                 std::uint64_t bytes) {
    Sum& sum = sum_for(node, slab);
    if (std::exchange(sum.last, id) == id) return;
    ++sum.blocks;
    sum.bytes += bytes;
  }

  void add_bytes(const Peer& node, const std::shared_ptr<Slab>& slab, std::uint64_t bytes) {
    sum_for(node, slab).bytes += bytes;
  }

  /// The largest first.
  [[nodiscard]] std::vector<Share> shares() const {
    std::map<std::pair<NodeId, std::string>, Share> by_memory;
    for (const auto& [key, sum] : sums_) {
      const auto memory = memory_of_slab(sum.slab.get());
      Share& share = by_memory[{key.first, memory}];
      share = {key.first, sum.pid, memory, share.blocks + sum.blocks, share.bytes + sum.bytes};
    }
    std::vector<Share> all;
    all.reserve(by_memory.size());
    for (auto& [key, share] : by_memory) all.push_back(std::move(share));
    std::ranges::sort(all, std::greater(), &Share::bytes);
    return all;
  }

 private:
  struct Sum {
    std::uint32_t pid = 0;
    std::shared_ptr<Slab> slab;
    std::optional<BlockId> last;
    std::uint64_t blocks = 0;
    std::uint64_t bytes = 0;
  };

  Sum& sum_for(const Peer& node, const std::shared_ptr<Slab>& slab) {
    const auto [entry, is_new] = sums_.try_emplace({node.id(), slab ? slab->id() : 0});
    if (is_new) entry->second = {.pid = node.pid(), .slab = slab};
    return entry->second;
  }

  std::map<std::pair<NodeId, SlabId>, Sum> sums_;
};

}  // namespace

std::string memory_of(const SlabPool* pool) {
  if (pool == nullptr) return std::string(kHostMemory);
  return pool->kind() == SlabKind::pinned ? std::string(kPageLockedMemory)
                                          : format_uuid(pool->gpu().uuid);
}

std::vector<Share> lent_by(Transport& transport) {
  ShareSums sums;
  transport.ledger().for_each_holding([&](const Lendable& block, const Peer& holder) {
    sums.add_block(holder, block.slab(), block.id(), block.size());
  });
  return sums.shares();
}

std::vector<Share> borrowed_by(Transport& transport) {
  struct Borrowing {
    const Peer* owner;
    BlockId id;
    std::uint64_t bytes;
    std::shared_ptr<Slab> slab;
  };
  const auto accounts = transport.accounts();  // They keep the owners.
  std::vector<Borrowing> loans;
  for (const auto& account : accounts) {
    if (account->owner() == transport.self()) continue;
    account->for_each_loan([&](const Lendable& loan) {
      loans.push_back({account->owner().get(), loan.id(), loan.size(), loan.slab()});
    });
  }
  std::ranges::sort(loans, {}, &Borrowing::id);
  ShareSums sums;
  for (const auto& [owner, id, bytes, slab] : loans) sums.add_block(*owner, slab, id, bytes);
  return sums.shares();
}

std::vector<Share> pinned_by(Transport& transport) {
  ShareSums sums;
  for (const auto& peer : transport.peers().all()) {
    if (!peer->gone()) continue;
    sums.add_bytes(*peer, nullptr, resident_size(peer->pool().fd()));
    for (const auto& slab : peer->slabs().all()) sums.add_bytes(*peer, slab, slab->size());
  }
  return sums.shares();
}

}  // namespace baton::detail
