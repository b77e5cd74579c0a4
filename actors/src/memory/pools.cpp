#include "actors/src/memory/pools.hpp"

#include <fmt/core.h>

#include <fstream>

#include "gpu/src/gpu_storage.hpp"

namespace baton::detail {
namespace {

std::string_view pool_option(const Allocation& allocation) {
  return allocation.device == cpu() ? "pool_bytes" : "the GPU's pool_bytes";
}

}  // namespace

Result<StorageRef> Pools::allocate(std::uint64_t bytes, Device device, Timeout timeout) {
  if (runtime().inherited()) return Generation::error();
  if (device != cpu()) return allocate_in_slab(bytes, device, timeout);
  Ledger& ledger = runtime().transport().ledger();
  auto block = ledger.try_allocate(bytes);
  if (block.is_err() || *block) [[likely]] {
    return block;
  }
  return await_room({bytes}, timeout, [&] { return ledger.try_allocate(bytes); });
}

[[gnu::noinline]] Result<StorageRef> Pools::allocate_in_slab(std::uint64_t bytes, Device device,
                                                             Timeout timeout) {
  const auto pool = BATON_TRY(gpus_.pool(device));
  if (bytes == 0) return make_vacancy(device, runtime().transport().pool_for_copies());
  auto block = pool->try_allocate(bytes);
  if (block.is_err() || *block) return block;
  return await_room({bytes, device, true}, timeout, [&] { return pool->try_allocate(bytes); });
}

[[gnu::noinline]] Result<StorageRef> Pools::await_room(const Allocation& allocation,
                                                       Timeout timeout,
                                                       FunctionRef<Result<StorageRef>()> attempt) {
  const auto remedy = [&] {
    return fmt::format("drop tensors or raise {}", pool_option(allocation));
  };
  if (timeout.length().count() == 0) {
    return Error(ErrorKind::exhausted, fmt::format("there is no room for {}: {}",
                                                   describe_shortage(allocation), remedy()));
  }
  Ledger& ledger = runtime().transport().ledger();
  Result<StorageRef> block = StorageRef();
  std::optional<Ledger::RoomWanted> wanted;
  Waiting waiting;
  const auto woke = runtime().scheduler().wait(
      ledger.room(), runtime().timers().deadline_after(timeout), [&](bool last) {
        if (last && !wanted) wanted.emplace(ledger);
        if (last) waiting.begin_for_memory(messaging_, allocation);
        block = attempt();
        return block.is_err() || *block;
      });
  if (woke == Scheduler::Woke::ready) return block;
  const bool is_final = woke == Scheduler::Woke::timed_out && LongWait::is_timeout_final();
  return wait_error(woke,
                    "room for " + (is_final ? describe_shortage_and_holders(allocation)
                                            : describe_shortage(allocation)),
                    remedy());
}

std::vector<Share> Pools::holders_of(const Allocation& allocation) {
  const auto memory = memory_of(slab_pool_for(allocation).get());
  auto shares = lent_by(runtime().transport());
  std::erase_if(shares, [&](const Share& share) { return share.memory != memory; });
  return shares;
}

std::shared_ptr<SlabPool> Pools::slab_pool_for(const Allocation& allocation) {
  return allocation.in_slab ? gpus_.pool(allocation.device).unwrap_or(nullptr) : nullptr;
}

std::string Pools::describe_holder(const Share& share) {
  const bool is_self = share.node == runtime().id();
  std::string name = name_of_(share.node);
  if (name.empty()) std::getline(std::ifstream(fmt::format("/proc/{}/comm", share.pid)), name);
  return fmt::format("{} (pid {}{})", name.empty() ? "a process" : in_quotes(name), share.pid,
                     is_self ? ", the pool's owner" : "");
}

std::string Pools::describe_shortage(const Allocation& allocation) {
  Ledger& ledger = runtime().transport().ledger();
  const auto pool = slab_pool_for(allocation);
  const auto budget = pool ? pool->stats().budget_bytes : ledger.budget();
  const auto used = pool ? pool->stats().active.current : ledger.usage().bytes;
  const bool is_scattered = used + allocation.bytes <= budget;
  return fmt::format("{}{} in a pool of {}, of which {} is in use{}",
                     format_bytes(allocation.bytes), is_scattered ? " in one piece" : "",
                     format_bytes(budget), format_bytes(used),
                     pool ? " on " + to_string(allocation.device) : "");
}

std::string Pools::describe_shortage_and_holders(const Allocation& allocation,
                                                 std::string_view others) {
  constexpr std::size_t kMostNamed = 5;
  const auto shares = holders_of(allocation);
  std::string text;
  for (std::size_t index = 0; index < std::min(shares.size(), kMostNamed); ++index) {
    const auto& share = shares[index];
    text += fmt::format("{} holds {} in {} block{}, ", describe_holder(share),
                        format_bytes(share.bytes), share.blocks, share.blocks == 1 ? "" : "s");
  }
  if (shares.size() > kMostNamed) {
    text += fmt::format("and {} more processes hold less, ", shares.size() - kMostNamed);
  }
  return fmt::format("{}{}: {}{}drop tensors, keep copies in their place, or raise {}",
                     describe_shortage(allocation), others, text, text.empty() ? "" : "so ",
                     pool_option(allocation));
}

bool Pools::is_main_holder(const Allocation& allocation, NodeId node) {
  const auto shares = holders_of(allocation);
  return !shares.empty() && shares.front().node == node;
}

bool Pools::may_report() {
  constexpr std::chrono::seconds kLongestPause{600};
  const auto quiet_for = runtime().timers().now() - reported_at_;
  if (quiet_for < pause_) return false;
  const bool is_repeated = quiet_for < 4 * pause_;
  pause_ = is_repeated ? std::min(2 * pause_, kLongestPause) : kLongWait;
  reported_at_ += quiet_for;
  return true;
}

}  // namespace baton::detail
