// The part of the ledger that follows loans from holder to holder.

#include <algorithm>

#include "transport/src/ledger/transport.hpp"

namespace baton::detail {

void Ledger::settle() {
  const std::scoped_lock lock(mutex_);
  if (closed_) return;
  open_accounts();
  collect();
}

void Ledger::read_journals() {
  const std::scoped_lock lock(mutex_);
  collect();
}

void Ledger::wake_holders() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, account] : accounts_) {
    if (account.holder) static_cast<void>(account.holder->send_wake_packet());
  }
}

void Ledger::for_each_holding(FunctionRef<void(Lendable&, const Peer&)> visit) {
  const std::scoped_lock lock(mutex_);
  for (Block& block : blocks_) {
    if (block.is_token()) continue;
    if (block.holds_ != 0) visit(block, *transport_.self());
    for (const auto& [account, loans] : block.counts_) {
      if (loans > 0 && account->holder) visit(block, *account->holder);
    }
  }
}

void Ledger::for_each_token_holder(FunctionRef<void(std::uint64_t, const Peer&)> visit) {
  const std::scoped_lock lock(mutex_);
  for (const Block& block : blocks_) {
    if (!block.is_token()) continue;
    for (const auto& [account, loans] : block.counts_) {
      if (loans > 0 && account->holder) visit(block.tag_, *account->holder);
    }
  }
}

Ledger::News Ledger::take_news() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(news_, {});
}

void Ledger::close() {
  std::unique_lock lock(mutex_);
  if (closed_) return;
  collect();  // So that no lease is abandoned for a drop that has not been read.
  closed_ = true;
  const auto live = live_pages();
  for (Block& block : blocks_) {
    if (std::exchange(block.counts_, {}).empty()) continue;
    block.fate_ = Fate::abandoned;
    free_if_unused(block);
  }
  reading_order_.clear();
  last_lent_to_ = nullptr;
  accounts_.clear();
  transport_.peer_socket().take_introductions();
  narrow();
  lock.unlock();
  prefaulter_.stop();
  // No sweep can do this while a holder's claim is open, and that holder may be stopped.
  punch_all_but(transport_.self()->pool(), live);
}

void Ledger::open_own_account(Introduction introduction) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return;
  open_account(std::move(introduction));
  transport_.epoll()
      .wake();  // To be settled, as one from the peer socket is: its holder may be gone.
}

void Ledger::open_account(Introduction introduction) {
  const auto [entry, is_new] = accounts_.try_emplace(
      introduction.account, Account{.id = introduction.account,
                                    .holder = std::move(introduction.peer),
                                    .journal = JournalReader(std::move(introduction.journal))});
  if (is_new) reading_order_.emplace_back(entry->first, &entry->second);
}

/// False when introductions may be left in the peer socket.
[[gnu::noinline]] bool Ledger::open_accounts() {
  const bool drained = transport_.peer_socket().drain().is_ok();
  if (!drained) transport_.retry_soon();
  for (Introduction& introduction : transport_.peer_socket().take_introductions()) {
    open_account(std::move(introduction));
  }
  return drained;
}

[[gnu::noinline]] void Ledger::collect() {
  uncollected_bytes_ = 0;
  // NOLINTNEXTLINE(modernize-loop-convert): reading can open accounts, which are then read too.
  for (std::size_t index = 0; index < reading_order_.size(); ++index) {
    Account& account = *reading_order_[index].second;
    // Asked first, so that the journal of a holder that is gone is read to its very end.
    // Its descriptors go at once: draining the peer socket may need them.
    if (account.holder && account.holder->gone()) {
      lost_holders_.note_gone(account.id, *account.holder);
      account.holder = nullptr;
    }
    const bool gone = !account.holder;
    if (gone && !open_accounts()) continue;
    if (read(account) && gone) {
      account.sealed = true;
      clear_counts(account, Fate::tainted);
    }
  }
  std::erase_if(reading_order_, [&](const auto& entry) {
    const bool retired = entry.second->sealed && entry.second->counts == 0;
    if (!retired) return false;
    last_lent_to_ = nullptr;
    accounts_.erase(entry.first);
    return true;
  });
}

/// False when it had to stop before the end.
[[gnu::flatten]] bool Ledger::read(Account& account) {
  if (account.offended) return true;
  account.journal.listen(room_wanted_ != 0 || awaits_drops_);
  // Bounded, so that a holder that never stops writing cannot keep the lock taken.
  for (auto left = account.journal.capacity(); left != 0 && !account.offended; --left) {
    const auto record = account.journal.peek();
    if (!record) break;
    note_activity();
    if (!apply(account, *record)) return false;
    account.journal.pop();
  }
  if (account.journal.damaged()) report_damage(account);
  return true;
}

/// False when the record has to be read again later.
bool Ledger::apply(Account& account, Record record) {
  if (record.kind == Record::Kind::seal) {
    seal(account);
    return true;
  }
  Block* block = live_block(record.block);
  if (block == nullptr) {
    report_damage(account);
  } else if (record.kind == Record::Kind::lend) {
    return lend(*block, record.account);
  } else if (record.kind == Record::Kind::drop) {
    count(*block, account, -1);
  } else {
    account.holds.push_back(record.block);
  }
  return true;
}

bool Ledger::lend(Block& block, AccountId account) {
  Account* const last = last_lent_to_;
  if (last == nullptr || last->id != account || !last->holder || last->sealed) [[unlikely]] {
    return look_up_and_lend(block, account);
  }
  count(block, *last, 1);
  return true;
}

[[gnu::noinline]] bool Ledger::look_up_and_lend(Block& block, AccountId account) {
  if (closed_) return true;
  auto found = accounts_.find(account);
  if (found == accounts_.end()) {
    // An account is introduced before it is lent to, so one that the peer socket does not bring is
    // retired, unless the peer socket has begun to turn introductions away.
    const bool drained = open_accounts();
    found = accounts_.find(account);
    if (found == accounts_.end() && (!drained || transport_.peer_socket().is_locked_out()))
      return false;
  }
  // The holder may have had the block, and died, before this loan to it was read.
  if (found == accounts_.end() || !found->second.holder) block.fate_ = Fate::tainted;
  if (found != accounts_.end() && !found->second.sealed) {
    count(block, found->second, 1);
    last_lent_to_ = &found->second;
  } else if (block.tag_ != 0) {
    lost_holders_.count(block.id(), account, 1);
  }
  return true;
}

[[gnu::noinline]] void Ledger::seal(Account& account) {
  // The list replaces the counts. Its blocks are held meanwhile, so that none is freed in between.
  std::vector<Block*> held;
  for (const BlockId id : std::exchange(account.holds, {})) {
    Block* block = live_block(id);
    if (block == nullptr || account.sealed) {
      report_damage(account);
      return;
    }
    held.push_back(block);
  }
  for (Block* block : held) ++block->holds_;
  clear_counts(account, Fate::freed);
  for (Block* block : held) {
    count(*block, account, 1);
    --block->holds_;
  }
  account.sealed = true;
}

/// Nothing more that the holder writes is believed, so it keeps what it has until it is gone.
[[gnu::noinline]] void Ledger::report_damage(Account& account) {
  if (std::exchange(account.offended, true) || !account.holder) return;
  news_.offenders.push_back(account.holder->id());
  transport_.epoll().wake();
}

void Ledger::count(Block& block, Account& account, std::int64_t loans) {
  auto& counts = block.counts_;
  const auto found = std::ranges::find(counts, &account, &Block::Count::account);
  if (found == counts.end()) {
    counts.push_back({.account = &account, .loans = loans});
    ++account.counts;
  } else if (found->loans + loans != 0) {
    found->loans += loans;
  } else {
    *found = counts.back();
    counts.pop_back();
    --account.counts;
    free_if_unused(block);
  }
}

[[gnu::noinline]] void Ledger::clear_counts(Account& account, Fate fate) {
  for (auto block = blocks_.begin(); account.counts != 0; ++block) {
    const auto found = std::ranges::find(block->counts_, &account, &Block::Count::account);
    if (found == block->counts_.end()) continue;
    block->fate_ = std::max(block->fate_, fate);
    if (block->tag_ != 0 && fate == Fate::tainted) {
      lost_holders_.count(block->id(), account.id, found->loans);
    }
    count(*block, account, -found->loans);
  }
}

}  // namespace baton::detail
