#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "gpu/src/segment.hpp"
#include "transport/src/memory/slab.hpp"
#include "transport/src/memory/visible_gpus.hpp"
#include "transport/src/os/shared_memory.hpp"

namespace baton::detail {

/// The numbers travel, and never change.
enum class SlabKind : std::uint64_t {
  pinned = 0,          ///< Shared host memory, which each process pins for itself.
  virtual_memory = 1,  ///< A GPU's, shared by descriptor.
  classic = 2,         ///< A GPU's, shared by a classic IPC handle.
  unshared = 3,        ///< A GPU's, which other processes get only by staging.
};

constexpr VisibleGpus::Kinds bit_of(SlabKind kind) { return 1U << static_cast<unsigned>(kind); }

/// A slab's description. It travels as it is.
struct SlabTicket {
  SlabKind kind = SlabKind::pinned;
  cu::Uuid gpu{};
  ClassicTicket classic;

  [[nodiscard]] std::string to_bytes() const;
};

/// A slab as this process has it mapped, which it does when a tensor in it is first opened.
class SlabView final : public Slab::View {
 public:
  /// Where the slab is. `segment` has to be kept for as long as a GPU's address is used.
  struct Mapped {
    std::byte* data = nullptr;
    Device device;
    std::shared_ptr<Segment> segment;
  };

  explicit SlabView(const Slab& slab);
  SlabView(const SlabView&) = delete;
  SlabView& operator=(const SlabView&) = delete;
  ~SlabView() override;

  /// `malformed` if the description is of no slab.
  [[nodiscard]] Result<const SlabTicket*> ticket() const;

  /// For the owner, which has a GPU's slab mapped from the start.
  void adopt(std::shared_ptr<Segment> segment, Device device);

  Result<Mapped> map();
  /// For host memory that has been mapped.
  Result<void> pin(Device for_device);

  /// True for another process's classic handle. Its maker may free it once no block is on loan, so
  /// it is closed with its last tensor, where every other kind stays mapped for the next.
  [[nodiscard]] bool closes_with_last_tensor();

 private:
  struct Held {
    Mapping host;
    std::shared_ptr<Segment> segment;  // Ends first: it may be pinning `host`.
  };

  Result<Mapped> map_host();
  Result<Mapped> map_gpu(const SlabTicket& ticket);

  const Slab& slab_;
  std::optional<SlabTicket> ticket_;
  std::mutex mutex_;
  std::shared_ptr<Held> held_ = std::make_shared<Held>();
  std::weak_ptr<Segment> opened_;
  Device device_;
};

}  // namespace baton::detail
