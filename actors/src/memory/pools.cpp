#include "actors/src/memory/pools.hpp"

#include <fmt/core.h>

#include <fstream>

#include "actors/src/node/core.hpp"
#include "actors/src/gpu/slab_pool.hpp"
#include "actors/src/inspection/observe.hpp"
#include "actors/src/mailbox/mailbox.hpp"

namespace baton::detail {
namespace {

std::shared_ptr<SlabPool> slab_pool_for(Core& core, const Allocation& allocation) {
  return allocation.in_slab ? core.gpus().pool(allocation.device).unwrap_or(nullptr) : nullptr;
}

std::string describe_holder(Core& core, const Snapshot::Share& share) {
  const bool is_self = share.node == core.transport().self()->id();
  std::string name;
  if (!is_self) {
    name = core.remotes().hosted_name(share.node);
  } else if (const auto hosted = core.registry().find(Mailbox::kHosted)) {
    name = hosted->profile().name;
  }
  if (name.empty()) std::getline(std::ifstream(fmt::format("/proc/{}/comm", share.pid)), name);
  return fmt::format("{} (pid {}{})", name.empty() ? "a process" : in_quotes(name), share.pid,
                     is_self ? ", the pool's owner" : "");
}

}  // namespace

std::string describe_shortage(Core& core, const Allocation& allocation) {
  Ledger& ledger = core.transport().ledger();
  const auto pool = slab_pool_for(core, allocation);
  const auto budget = pool ? pool->stats().budget_bytes : ledger.budget();
  const auto used = pool ? pool->stats().active.current : ledger.usage().bytes;
  const bool is_scattered = used + allocation.bytes <= budget;
  return fmt::format("{}{} in a pool of {}, of which {} is in use{}",
                     format_bytes(allocation.bytes), is_scattered ? " in one piece" : "",
                     format_bytes(budget), format_bytes(used),
                     pool ? " on " + to_string(allocation.device) : "");
}

std::string describe_holders(Core& core, const Allocation& allocation) {
  constexpr std::size_t kMostNamed = 5;
  const auto shares = holders_of(core, slab_pool_for(core, allocation).get());
  std::string text;
  for (std::size_t index = 0; index < std::min(shares.size(), kMostNamed); ++index) {
    const auto& share = shares[index];
    text += fmt::format("{} holds {} in {} block{}, ", describe_holder(core, share),
                        format_bytes(share.bytes), share.blocks, share.blocks == 1 ? "" : "s");
  }
  if (shares.size() > kMostNamed) {
    text += fmt::format("and {} more processes hold less, ", shares.size() - kMostNamed);
  }
  return fmt::format("{}{}drop tensors, keep copies in their place, or raise {}", text,
                     text.empty() ? "" : "so ", pool_option(allocation));
}

bool is_main_holder(Core& core, const Allocation& allocation, std::uint64_t node) {
  const auto shares = holders_of(core, slab_pool_for(core, allocation).get());
  return !shares.empty() && shares.front().node == node;
}

std::string_view pool_option(const Allocation& allocation) {
  return allocation.device == cpu() ? "pool_bytes" : "the GPU's pool_bytes";
}

}  // namespace baton::detail
