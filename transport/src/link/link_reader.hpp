#pragma once

#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "baton/detail/small_vector.hpp"
#include "transport/src/ledger/loan_account.hpp"
#include "transport/src/memory/ring.hpp"

namespace baton::detail {

class InFrame;
class Transport;

/// The receiving half of a link: checks frames and takes up their loans. Its user keeps it to one
/// thread at a time.
///
/// `exhausted` from any call means that descriptors have run out and nothing was lost: try again.
/// After any other error the link must end.
class LinkReader {
 public:
  using Hosts = std::vector<std::shared_ptr<Peer>>;

  LinkReader(Transport& transport, const Socket& socket, Ring& ring)
      : transport_(transport), socket_(socket), ring_(ring) {}
  LinkReader(const LinkReader&) = delete;
  LinkReader& operator=(const LinkReader&) = delete;
  ~LinkReader();

  [[nodiscard]] RingReader& ring() noexcept { return ring_; }

  /// Takes the next frame, once the ring has one, into a fresh `frame` with its storages, and the
  /// node of each of its refs into `hosts`. False for one that concerned the link alone.
  Result<bool> receive(InFrame& frame, Hosts& hosts);

  /// Takes in the introductions that have arrived.
  Result<void> read_packets();
  /// How many packets have left the socket since the last call. `receive` reads them too.
  [[nodiscard]] std::size_t take_packet_count() noexcept { return std::exchange(packets_, 0); }

  /// The last step in ending a link. No frame may be received afterwards.
  Result<void> seal();

 private:
  using Slabs = std::vector<std::shared_ptr<Slab>>;

  using Accounts = SmallVector<LoanAccount*, 4>;

  Result<bool> unpack(InFrame& frame, Hosts& hosts);
  Result<void> find_accounts(const InFrame& frame, Accounts& accounts, bool may_read);
  Result<bool> unpack_with_more(InFrame& frame, Hosts& hosts);
  Result<StorageRef> unspill(InFrame& frame);
  Result<LoanAccount*> find_account(AccountId id, bool may_read);
  Result<Slabs> find_slabs(const InFrame& frame, std::span<LoanAccount* const> accounts,
                           bool may_read);
  Result<void> take_in(Packet& packet);

  Transport& transport_;
  const Socket& socket_;
  RingReader ring_;
  std::unordered_map<AccountId, std::shared_ptr<LoanAccount>> accounts_;
  AccountId last_id_ = 0;
  LoanAccount* last_account_ = nullptr;  // That has this id, or null.
  std::size_t packets_ = 0;
};

}  // namespace baton::detail
