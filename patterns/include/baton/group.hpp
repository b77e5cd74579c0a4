#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "baton/gpu/copy.hpp"
#include "baton/node.hpp"
#include "baton/reduction.hpp"
#include "baton/sparse.hpp"

namespace baton {

namespace detail::collectives {
class Runner;
}  // namespace detail::collectives

/// What carries a group's tensors. Each takes tensors on any device, and stages those it must.
enum class GroupBackend : std::uint8_t {
  shared_memory = 0,  ///< On one host. It uses no network.
  gloo = 1,           ///< Between hosts, over TCP that is neither authenticated nor encrypted.
  nccl = 2,           ///< Between GPUs, one for each rank. It trusts its network as Gloo does.
};

struct GroupOptions {
  static constexpr int kMaxSize = 256;

  /// The rank, the size and the meeting that torchrun, mpirun or Slurm's srun has set for this
  /// process. Fails with `not_found` or `invalid_argument`, naming the variable.
  static Result<GroupOptions> from_environment();

  /// Where the ranks find each other: `file:PATH` in a folder that all can write, or
  /// `tcp://HOST:PORT`, at which rank 0 listens until they have met.
  std::string meeting;
  int rank = 0;
  int size = 1;
  GroupBackend backend = GroupBackend::shared_memory;

  /// For joining, and for each operation from when its turn comes.
  Timeout timeout = std::chrono::minutes(10);

  /// Where the others reach this rank. For shared memory it is an address as for `Node::listen`,
  /// which only ranks in separate containers need. Otherwise it is one of this host's names or IP
  /// addresses: by default the one that leads to a TCP meeting, and for a file the loopback.
  std::string address;

  /// NCCL's GPU. If empty, the calling thread's current one.
  std::optional<Device> device;
};

/// One rank of a group of threads or processes, which all call the same operations in the same
/// order. Any thread may call them; they run one at a time.
///
/// A tensor may have any strides and be on any device. One that is written is a `TensorMut` or a
/// `SharedTensor`. A *whole* holds one *part* for each rank, in rank order: for parts of shape
/// `[n, ...]` its shape is `[size, n, ...]` or `[size * n, ...]`. An input may overlap the output.
///
/// An operation fails in one of three ways:
/// - Ranks disagree on it (`type_mismatch`), or one cannot begin it, as for a bad argument. All get
///   the error, nothing is written, and the group goes on.
/// - A rank has died or left (`closed`), or is late (`timed_out`). All get an error that names it,
///   the output is unspecified, and later operations fail alike until `regroup`.
/// - It would block a shared worker (`would_block`), and is not begun: use the `start_` form.
class Group {
 public:
  /// How many operations may have been started and not be over. One more waits for room.
  static constexpr std::uint32_t kMaxStarted = 4096;

  /// Waits for all ranks. Fails with `timed_out`, naming those that are missing; `invalid_argument`
  /// for bad options, or if the ranks' differ; `unsupported` if the back end is not to be had.
  static Result<Group> join(const Node& node, const GroupOptions& options);

  Group(Group&&) noexcept = default;
  Group& operator=(Group&&) noexcept = default;
  /// Leaves.
  ~Group() = default;

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;

  /// Returns once every rank has called it.
  Result<void> barrier() const;
  /// Sets every rank's `tensor` to that of `root`.
  Result<void> broadcast(detail::Output tensor, int root) const;
  /// Sets every rank's `tensor` to the reduction of them all, with the same bits on each.
  Result<void> all_reduce(detail::Output tensor, Reduction reduction = Reduction::sum) const;
  /// The same for `root` alone. The others' tensors are not written.
  Result<void> reduce(detail::Output tensor, int root, Reduction reduction = Reduction::sum) const;
  /// Fills every rank's `whole` with the ranks' `part`s.
  Result<void> all_gather(detail::Input part, detail::Output whole) const;
  /// The same for `root` alone. The others' `whole` is ignored, and may be `SharedTensor()`.
  Result<void> gather(detail::Input part, detail::Output whole, int root) const;
  /// Gives each rank its `part` of the `whole` of `root`. The others' `whole` is ignored.
  Result<void> scatter(detail::Input whole, detail::Output part, int root) const;
  /// Gives each rank its `part` of the reduction of all the `whole`s.
  Result<void> reduce_scatter(detail::Input whole, detail::Output part,
                              Reduction reduction = Reduction::sum) const;
  /// Part `j` of rank `i`'s `input` becomes part `i` of rank `j`'s `output`. Both have one shape,
  /// whose first extent is a multiple of `size()`.
  Result<void> all_to_all(detail::Input input, detail::Output output) const;

  /// The sum of the ranks' tensors, on this one's device, with its indices sorted and none twice.
  /// Ranks may have different numbers of entries. An index out of range is an `invalid_argument`.
  Result<SparseTensor> all_reduce_sparse(const SparseTensor& tensor) const;

  /// Each `start_` function returns at once, and the operation runs in its turn on the group's
  /// thread, even if the future is dropped. Until it is over, write none of its tensors and do not
  /// read its output.
  Future<void> start_barrier() const;
  Future<void> start_broadcast(const SharedTensor& tensor, int root) const;
  Future<void> start_all_reduce(const SharedTensor& tensor,
                                Reduction reduction = Reduction::sum) const;
  Future<void> start_reduce(const SharedTensor& tensor, int root,
                            Reduction reduction = Reduction::sum) const;
  Future<void> start_all_gather(detail::Input part, const SharedTensor& whole) const;
  Future<void> start_gather(detail::Input part, const SharedTensor& whole, int root) const;
  Future<void> start_scatter(detail::Input whole, const SharedTensor& part, int root) const;
  Future<void> start_reduce_scatter(detail::Input whole, const SharedTensor& part,
                                    Reduction reduction = Reduction::sum) const;
  Future<void> start_all_to_all(detail::Input input, const SharedTensor& output) const;

  /// Goes on with the ranks that have neither died nor left, which all call it. They keep their
  /// order, so `rank()` and `size()` may fall. Fails with `timed_out`, naming a rank that lives and
  /// has not called it, or as `join` does if one more is lost meanwhile. It may be called again.
  Result<void> regroup() const;

  /// Ends this rank's operations with `closed`, those that are running or started too, and tells
  /// the others. Once it returns, this rank touches none of their tensors, unless its GPU has been
  /// stuck for five seconds.
  void leave() const noexcept;

 private:
  explicit Group(std::shared_ptr<detail::collectives::Runner> runner) noexcept
      : runner_(std::move(runner)) {}

  /// Throws if this group has been moved from.
  [[nodiscard]] detail::collectives::Runner& runner() const;

  std::shared_ptr<detail::collectives::Runner> runner_;
};

}  // namespace baton
