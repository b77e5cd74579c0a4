#pragma once

#include <memory>
#include <optional>

#include "baton/gpu/event.hpp"
#include "gpu/src/driver.hpp"
#include "gpu/src/gpu_storage.hpp"

namespace baton::detail {

/// All that another process needs of an event. It travels as it is, so it can only grow.
struct EventTicket {
  static constexpr std::uint64_t kMagic = 0x31'54'56'45'4E'54'41'42;  // "BATNEVT1"

  /// Trusts nothing, and needs no driver. Fails with `malformed`.
  static Result<EventTicket> from_bytes(std::span<const std::byte> bytes);

  std::uint64_t magic = kMagic;
  std::uint64_t process = 0;
  cu::Uuid uuid{};
  cu::IpcHandle handle{};
};

struct EventState {
  EventState(const Gpu& on, cu::Event event) noexcept : gpu(on), handle(event) {}
  EventState(const EventState&) = delete;
  EventState& operator=(const EventState&) = delete;
  ~EventState();

  const Gpu& gpu;
  cu::Event handle;
  std::optional<EventTicket> ticket;  ///< Of an interprocess event.
  StorageRef anchor;                  ///< An `EventAnchor`, or the one that came with an import.
};

/// Stands for an event in a message, as a storage of one byte. Whoever sends it keeps the event for
/// as long as a receiver has the anchor: an import is undefined once its maker has destroyed it.
class EventAnchor final : public GpuStorage {
 public:
  explicit EventAnchor(std::weak_ptr<const EventState> of) noexcept : event(std::move(of)) {
    assign(&byte_, sizeof byte_);
  }

  [[nodiscard]] std::shared_ptr<Pool> pool() const override { return gpu_heap(); }

  std::weak_ptr<const EventState> event;

 private:
  [[nodiscard]] bool is_exclusive() noexcept override { return false; }

  std::byte byte_{};
};

struct EventAccess {
  static gpu::Event make(std::shared_ptr<EventState> state) noexcept {
    return gpu::Event(std::move(state));
  }
  static const EventState& state(const gpu::Event& event) noexcept { return *event.state_; }

  /// As `Event::from_bytes`. An event of another process holds `anchor` until it is closed.
  static Result<gpu::Event> import(std::span<const std::byte> bytes, StorageRef anchor);
};

/// What a query of a stream or an event returned.
Result<bool> has_finished(cu::Code code);

}  // namespace baton::detail
