#pragma once

// Hints to the processor, which change nothing but speed.

namespace baton::detail {

/// Between two attempts of a spinning thread.
inline void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Starts taking the cache line at `address` away from other cores. It may be any address.
inline void prefetch_to_write(const void* address) noexcept {
#if defined(__x86_64__)
  // The builtin would only read, unless the whole build were told that the processor has this.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace baton::detail
