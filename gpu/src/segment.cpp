#include "gpu/src/segment.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include "baton/detail/text.hpp"

namespace baton::detail {
namespace {

cu::AllocationProperties properties_for(const Gpu& gpu) {
  return {.location = {.id = gpu.ordinal}};
}

std::string on(const Gpu& gpu, std::string_view verb, std::uint64_t size) {
  return fmt::format("{} {} on {}", verb, format_bytes(size), to_string(gpu.device));
}

}  // namespace

Result<std::uint64_t> VirtualSegment::granularity(const Gpu& gpu) {
  const ContextScope scope(gpu);
  const auto properties = properties_for(gpu);
  std::size_t bytes = 0;
  BATON_TRY(check(driver().granularity(&bytes, &properties, cu::kRecommendedGranularity),
                  "learn the page size of a GPU"));
  return bytes;
}

Result<std::shared_ptr<VirtualSegment>> VirtualSegment::create(const Gpu& gpu, std::uint64_t size) {
  const ContextScope scope(gpu);
  const auto properties = properties_for(gpu);
  cu::Allocation allocation = 0;
  BATON_TRY(check(driver().create(&allocation, size, &properties, 0), on(gpu, "allocate", size)));
  return map(gpu, allocation, size);
}

Result<std::shared_ptr<VirtualSegment>> VirtualSegment::open(const Gpu& gpu, int descriptor,
                                                             std::uint64_t size) {
  const ContextScope scope(gpu);
  cu::Allocation allocation = 0;
  void* handle = std::bit_cast<void*>(static_cast<std::intptr_t>(descriptor));
  BATON_TRY(check(driver().import_descriptor(&allocation, handle, cu::kDescriptorHandle),
                  on(gpu, "import", size)));
  return map(gpu, allocation, size);
}

Result<std::shared_ptr<VirtualSegment>> VirtualSegment::map(const Gpu& gpu,
                                                            cu::Allocation allocation,
                                                            std::uint64_t size) {
  auto segment = std::make_shared<VirtualSegment>(gpu, allocation, size);
  const auto action = on(gpu, "map", size);
  BATON_TRY(check(driver().reserve(&segment->pointer_, size, 0, 0, 0), action));
  BATON_TRY(check(driver().map(segment->pointer_, size, 0, allocation, 0), action));
  segment->mapped_ = true;
  const cu::Access access{.location = {.id = gpu.ordinal}};
  BATON_TRY(check(driver().set_access(segment->pointer_, size, &access, 1), action));
  return segment;
}

VirtualSegment::~VirtualSegment() {
  if (Driver::is_forked()) return;
  const ContextScope scope(gpu_);
  if (mapped_) driver().unmap(pointer_, size_);
  if (pointer_ != 0) driver().unreserve(pointer_, size_);
  driver().release(allocation_);
}

Result<int> VirtualSegment::export_descriptor() const {
  const ContextScope scope(gpu_);
  int descriptor = -1;
  const auto code = driver().export_descriptor(&descriptor, allocation_, cu::kDescriptorHandle, 0);
  // The driver has no code of its own for a full descriptor table.
  if (code == cu::Code::operating_system) return system_error("share GPU memory", EMFILE);
  BATON_TRY(check(code, "share GPU memory"));
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return descriptor;
}

Result<ClassicTicket> ClassicTicket::of(const Gpu& gpu, const std::byte* address) {
  const ContextScope scope(gpu);
  int is_capable = 0;
  driver().pointer_attribute(&is_capable, cu::kIsClassicIpcCapable, to_pointer(address));
  if (!gpu.has_classic_ipc || is_capable == 0) {
    return Error(ErrorKind::unsupported,
                 fmt::format("this memory of {} has no classic IPC handle: only what cudaMalloc "
                             "or gpu::allocate gave has one, on a GPU that supports IPC",
                             to_string(gpu.device)));
  }
  ClassicTicket ticket{.process = driver().process()};
  BATON_TRY(check(driver().address_range(&ticket.base, &ticket.size, to_pointer(address)),
                  "find an allocation"));
  BATON_TRY(check(driver().export_classic(&ticket.handle, ticket.base), "export an allocation"));
  return ticket;
}

Result<std::shared_ptr<ClassicSegment>> ClassicSegment::create(const Gpu& gpu, std::uint64_t size) {
  const ContextScope scope(gpu);
  cu::Pointer pointer = 0;
  BATON_TRY(check(driver().allocate(&pointer, size), on(gpu, "allocate", size)));
  return std::make_shared<ClassicSegment>(gpu, pointer, Origin::allocated);
}

Result<std::shared_ptr<ClassicSegment>> ClassicSegment::open(const Gpu& gpu,
                                                             const ClassicTicket& ticket) {
  if (ticket.process == driver().process()) {
    return std::make_shared<ClassicSegment>(gpu, ticket.base, Origin::borrowed);
  }
  const ContextScope scope(gpu);
  cu::Pointer pointer = 0;
  BATON_TRY(check(driver().open_classic(&pointer, ticket.handle, cu::kLazyPeerAccess),
                  "open a classic IPC handle, which is good only while its maker lives"));
  auto segment = std::make_shared<ClassicSegment>(gpu, pointer, Origin::opened);
  // The driver promises a size only for this process's own allocations.
  cu::Pointer base = 0;
  std::size_t size = 0;
  if (driver().address_range(&base, &size, pointer) == cu::Code::success &&
      ticket.size > base + size - pointer) {
    return Error(ErrorKind::malformed, fmt::format("an allocation of {} is said to have {}",
                                                   format_bytes(size), format_bytes(ticket.size)));
  }
  return segment;
}

ClassicSegment::~ClassicSegment() {
  if (Driver::is_forked()) return;
  const ContextScope scope(gpu_);
  if (origin_ == Origin::allocated) driver().free(pointer_);
  if (origin_ == Origin::opened) driver().close_classic(pointer_);
}

Result<std::shared_ptr<PinnedSegment>> PinnedSegment::pin(const Gpu& gpu, std::byte* data,
                                                          std::uint64_t size) {
  const ContextScope scope(gpu);
  BATON_TRY(check(driver().register_host(data, size, cu::kRegisterPortable),
                  fmt::format("pin {} of host memory", format_bytes(size))));
  return std::make_shared<PinnedSegment>(gpu, data);
}

PinnedSegment::~PinnedSegment() {
  if (Driver::is_forked()) return;
  const ContextScope scope(gpu_);
  driver().unregister_host(data());
}

}  // namespace baton::detail
