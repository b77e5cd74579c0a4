#pragma once

#include "actors/src/mailbox/waits.hpp"
#include "actors/src/wire/wire_envelope.hpp"
#include "transport/src/link/link_reader.hpp"
#include "transport/src/link/link_writer.hpp"

namespace baton::detail {

// What a frame needs to cross a link: the blocks that it lends, and the nodes of its refs.

class Gpus;
class Remotes;

/// A frame on its way out, with all that it lends.
class OutgoingFrame {
 public:
  /// Makes `envelope` the payload. `full` if it needs room in the pool and there is none now, or
  /// has to wait for a GPU.
  Result<void> pack(Gpus& gpus, Envelope& envelope, const std::weak_ptr<Peer>& to);

  /// After it has failed: what a pool had no room for, if anything.
  [[nodiscard]] Allocation lacking() const noexcept {
    return lent.lacking_bytes != 0 ? Allocation{lent.lacking_bytes} : lacking_in_slab_;
  }

  OutFrame frame;
  LinkWriter::FrameLoans lent;

 private:
  void export_refs();

  std::vector<StorageRef> kept_;
  Allocation lacking_in_slab_;
};

/// Turns the refs of `frame`, which `hosts` host, into strong refs and targets of this node's.
Result<void> import_refs(InFrame& frame, Remotes& remotes, const LinkReader::Hosts& hosts);

}  // namespace baton::detail
