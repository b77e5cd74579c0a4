#include <algorithm>
#include <map>

#include "actors/src/node/core.hpp"
#include "actors/src/gpu/slab_pool.hpp"
#include "actors/src/inspection/observe.hpp"
#include "gpu/src/driver.hpp"
#include "transport/src/ledger/loan_account.hpp"

namespace baton::detail {
namespace {

constexpr std::string_view kPageLockedMemory = "page-locked";

std::string memory_of(Slab* slab) {
  if (slab == nullptr) return std::string(Snapshot::kHostMemory);
  const auto ticket = slab->view<SlabView>().ticket();
  if (ticket.is_err()) return "unknown";
  return (*ticket)->kind == SlabKind::pinned ? std::string(kPageLockedMemory)
                                             : format_uuid((*ticket)->gpu);
}

std::string memory_of(const SlabPool& pool) {
  return pool.kind() == SlabKind::pinned ? std::string(kPageLockedMemory)
                                         : format_uuid(pool.gpu().uuid);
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
  [[nodiscard]] std::vector<Snapshot::Share> shares() const {
    std::map<std::pair<NodeId, std::string>, Snapshot::Share> by_memory;
    for (const auto& [key, sum] : sums_) {
      const auto memory = memory_of(sum.slab.get());
      Snapshot::Share& share = by_memory[{key.first, memory}];
      share = {key.first, sum.pid, memory, share.blocks + sum.blocks, share.bytes + sum.bytes};
    }
    std::vector<Snapshot::Share> all;
    all.reserve(by_memory.size());
    for (auto& [key, share] : by_memory) all.push_back(std::move(share));
    std::ranges::sort(all, std::greater(), &Snapshot::Share::bytes);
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

std::vector<Snapshot::Share> lent_by(Transport& transport) {
  ShareSums sums;
  transport.ledger().for_each_holding([&](const Lendable& block, const Peer& holder) {
    sums.add_block(holder, block.slab(), block.id(), block.size());
  });
  return sums.shares();
}

std::vector<Snapshot::Share> borrowed_by(Transport& transport) {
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

std::vector<Snapshot::Share> pinned_by(Transport& transport) {
  ShareSums sums;
  for (const auto& peer : transport.peers().all()) {
    if (!peer->gone()) continue;
    sums.add_bytes(*peer, nullptr, resident_size(peer->pool().fd()));
    for (const auto& slab : peer->slabs().all()) sums.add_bytes(*peer, slab, slab->size());
  }
  return sums.shares();
}

}  // namespace

std::vector<Snapshot::Share> holders_of(Core& core, const SlabPool* pool) {
  const auto memory = pool != nullptr ? memory_of(*pool) : memory_of(nullptr);
  auto shares = lent_by(core.transport());
  std::erase_if(shares, [&](const Snapshot::Share& share) { return share.memory != memory; });
  return shares;
}

void observe_memory(Core& core, Snapshot& snapshot) {
  Transport& transport = core.transport();
  snapshot.pools.push_back({.memory = memory_of(nullptr),
                            .used = snapshot.counter("live_bytes"),
                            .reserved = resident_size(transport.self()->pool().fd()),
                            .budget = transport.ledger().budget()});
  for (const auto& pool : core.gpus().pools_at_hand()) {
    const auto stats = pool->stats();
    snapshot.pools.push_back({.memory = memory_of(*pool),
                              .used = stats.active.current,
                              .reserved = stats.reserved.current,
                              .budget = stats.budget_bytes});
  }
  snapshot.lent = lent_by(transport);
  snapshot.borrowed = borrowed_by(transport);
  snapshot.pinned = pinned_by(transport);
}

}  // namespace baton::detail
