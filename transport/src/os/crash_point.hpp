#pragma once

#include <atomic>
#include <cstdint>

/// Every step between which a process can leave shared state half changed. The tests kill and stop
/// each role at each of them; a release build contains none.
#define BATON_EACH_CRASH_POINT(X) \
  X(allocate_before)              \
  X(allocate_collected)           \
  X(allocate_after)               \
  X(link_before_hello)            \
  X(link_after_hello)             \
  X(link_accepted)                \
  X(introduce_before_holder)      \
  X(introduce_before_owner)       \
  X(introduce_after)              \
  X(introduce_received)           \
  X(peer_socket_received)         \
  X(slab_added)                   \
  X(slab_gpus_asked)              \
  X(slab_introduced)              \
  X(slab_received)                \
  X(send_before_lend)             \
  X(send_after_lend)              \
  X(send_before_publish)          \
  X(send_after_publish)           \
  X(send_before_wake)             \
  X(forward_before_record)        \
  X(forward_after_record)         \
  X(receive_before_adopt)         \
  X(receive_after_adopt)          \
  X(receive_room_made)            \
  X(drop_before_record)           \
  X(drop_after_record)            \
  X(journal_half_written)         \
  X(journal_before_next_chunk)    \
  X(journal_before_wake)          \
  X(journal_chunk_read)           \
  X(seal_before)                  \
  X(seal_half_written)            \
  X(seal_after)                   \
  X(shutdown_before_links)        \
  X(shutdown_link_shut)           \
  X(shutdown_after_links)

#ifdef BATON_CRASH_POINTS

namespace baton::detail {

#define BATON_ENUMERATOR(name) name,
enum class CrashPoint : std::uint8_t { BATON_EACH_CRASH_POINT(BATON_ENUMERATOR) };
#undef BATON_ENUMERATOR

/// Set by a test to learn of each point that this process passes.
inline std::atomic<void (*)(CrashPoint)> crash_point_hook{nullptr};

inline void pass(CrashPoint point) {
  if (auto* hook = crash_point_hook.load()) hook(point);
}

}  // namespace baton::detail

#define BATON_CRASH_POINT(name) ::baton::detail::pass(::baton::detail::CrashPoint::name)
#else
#define BATON_CRASH_POINT(name) static_cast<void>(0)
#endif
