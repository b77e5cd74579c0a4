#pragma once

#include <cstdint>
#include <memory>

#include "baton/detail/fd.hpp"
#include "baton/detail/fork.hpp"
#include "transport/src/memory/page_set.hpp"

namespace baton::detail {

/// Gives a large new block its memory just ahead of whoever fills it.
///
/// Shared memory is faulted in a page at a time, which takes twenty times as long as writing the
/// page. Huge pages cure that, but most systems give them to shared memory only on request, and a
/// block that nobody fills must take no memory. So a thread watches each new block, and treats a
/// run of written pages as the kernel's readahead treats a run of reads:
///
///     |  written  |  huge pages, made ahead  |  untouched, and watched ...
///                                            ^ a write here asks for a longer stretch
///
/// It works on the file, so the writer may be any thread of any process. The thread ends once no
/// block has made progress for a second.
class Prefaulter {
 public:
  /// A smaller block has too few huge pages to gain from it.
  static constexpr std::uint64_t kLeastBytes = std::uint64_t{8} << 20;
  /// The most that it commits ahead of one writer.
  static constexpr std::uint64_t kMostAheadBytes = std::uint64_t{64} << 20;

  Prefaulter();
  Prefaulter(const Prefaulter&) = delete;
  Prefaulter& operator=(const Prefaulter&) = delete;
  ~Prefaulter();

  /// `file` is the same in every call, and stays open until `stop`. It does nothing if no thread
  /// can be started.
  void watch(const Fd& file, ByteRange block) noexcept;
  /// Once it returns, no page of `range` is committed for an earlier `watch`.
  void forget(ByteRange range) noexcept;
  /// The same for all pages, and for good.
  void stop() noexcept;

 private:
  class Worker;

  Generation generation_;
  std::unique_ptr<Worker> worker_;
};

}  // namespace baton::detail
