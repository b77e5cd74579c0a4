#include "patterns/src/replay/streaming_copy.hpp"

#include <algorithm>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace baton::detail::replay {

void streaming_copy(std::span<const std::byte> from, std::byte* to) noexcept {
#ifdef __SSE2__
  constexpr std::size_t kLeastBytes = 8 << 10;  // Below this, the fence costs what is gained.
  constexpr std::size_t kLine = 64;
  if (from.size() >= kLeastBytes) {
    const std::size_t head = (kLine - (reinterpret_cast<std::uintptr_t>(to) % kLine)) % kLine;
    to = std::ranges::copy(from.first(head), to).out;
    for (from = from.subspan(head); from.size() >= kLine; from = from.subspan(kLine), to += kLine) {
      const auto* const in = reinterpret_cast<const __m128i_u*>(from.data());
      auto* const out = reinterpret_cast<__m128i*>(to);
      _mm_stream_si128(out, _mm_loadu_si128(in));
      _mm_stream_si128(out + 1, _mm_loadu_si128(in + 1));
      _mm_stream_si128(out + 2, _mm_loadu_si128(in + 2));
      _mm_stream_si128(out + 3, _mm_loadu_si128(in + 3));
    }
    _mm_sfence();  // No release orders such stores.
  }
#endif
  std::ranges::copy(from, to);
}

}  // namespace baton::detail::replay
