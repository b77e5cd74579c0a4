#pragma once

#include <cstdint>
#include <memory>

#include "gpu/src/driver.hpp"

// GPU memory as one process has it mapped. Destroy a segment only when no work on it is left.

namespace baton::detail {

class Segment {
 public:
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  virtual ~Segment() = default;

  [[nodiscard]] std::byte* data() const noexcept { return to_address(pointer_); }

 protected:
  explicit Segment(const Gpu& gpu, cu::Pointer pointer = 0) noexcept
      : gpu_(gpu), pointer_(pointer) {}

  const Gpu& gpu_;
  cu::Pointer pointer_;
};

/// Memory that lives for as long as any process maps it or has its descriptor.
class VirtualSegment final : public Segment {
 public:
  /// Sizes are multiples of this.
  static Result<std::uint64_t> granularity(const Gpu& gpu);

  static Result<std::shared_ptr<VirtualSegment>> create(const Gpu& gpu, std::uint64_t size);
  /// The caller keeps `descriptor`.
  static Result<std::shared_ptr<VirtualSegment>> open(const Gpu& gpu, int descriptor,
                                                      std::uint64_t size);

  VirtualSegment(const Gpu& gpu, cu::Allocation allocation, std::uint64_t size) noexcept
      : Segment(gpu), allocation_(allocation), size_(size) {}
  ~VirtualSegment() override;

  /// A new close-on-exec descriptor, which the caller closes.
  [[nodiscard]] Result<int> export_descriptor() const;

 private:
  static Result<std::shared_ptr<VirtualSegment>> map(const Gpu& gpu, cu::Allocation allocation,
                                                     std::uint64_t size);

  cu::Allocation allocation_;
  std::uint64_t size_;
  bool mapped_ = false;
};

/// A whole `cuMemAlloc` allocation, as another process needs to know it.
struct ClassicTicket {
  /// Of the allocation that holds `address`. `unsupported` if it is of a kind that has no handle.
  static Result<ClassicTicket> of(const Gpu& gpu, const std::byte* address);

  cu::IpcHandle handle{};
  std::uint64_t process = 0;
  cu::Pointer base = 0;  ///< In that process.
  std::uint64_t size = 0;
};

/// Memory from `cuMemAlloc`. Its maker may free it only after every other process has closed it,
/// and freeing and closing may both wait for the whole device.
class ClassicSegment final : public Segment {
 public:
  enum class Origin : std::uint8_t { allocated, opened, borrowed };

  static Result<std::shared_ptr<ClassicSegment>> create(const Gpu& gpu, std::uint64_t size);
  /// The ticket may be this process's own. Fails if its maker has died.
  static Result<std::shared_ptr<ClassicSegment>> open(const Gpu& gpu, const ClassicTicket& ticket);

  ClassicSegment(const Gpu& gpu, cu::Pointer pointer, Origin origin) noexcept
      : Segment(gpu, pointer), origin_(origin) {}
  ~ClassicSegment() override;

 private:
  Origin origin_;
};

/// Host memory of the caller's, which every GPU can copy to and from while the host works on.
/// Ending that may wait for the whole device.
class PinnedSegment final : public Segment {
 public:
  static Result<std::shared_ptr<PinnedSegment>> pin(const Gpu& gpu, std::byte* data,
                                                    std::uint64_t size);

  PinnedSegment(const Gpu& gpu, std::byte* data) noexcept : Segment(gpu, to_pointer(data)) {}
  ~PinnedSegment() override;
};

}  // namespace baton::detail
