// Highway compiles this file once for each instruction set, so keep it small. Its results are those
// of fold.cpp, bit for bit, but for which NaN comes of several.
//
// Only Highway's headers are used. Its library would time the processor's clock as each process
// starts, and is needed for nothing but the choice at the end of this file.

#include "patterns/src/collectives/fold.hpp"

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_IS_DEBUG_BUILD 0
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "patterns/src/collectives/fold_vectors.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace baton::detail::collectives::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

std::size_t fold_prefix(const Fold& /*job*/) { return 0; }

#else

namespace hn = hwy::HWY_NAMESPACE;

/// The vectors in which elements of type `T` are combined.
template <class T>
using Tag = hn::ScalableTag<std::conditional_t<std::is_arithmetic_v<T>, T, float> >;

template <class T>
HWY_INLINE hn::Vec<Tag<T> > load(const void* input, std::size_t index) {
  const auto stored = hn::LoadU(hn::Rebind<T, Tag<T> >(), static_cast<const T*>(input) + index);
  if constexpr (hwy::IsSame<T, hn::TFromD<Tag<T> > >()) {
    return stored;
  } else {
    return hn::PromoteTo(Tag<T>(), stored);
  }
}

template <class T>
HWY_INLINE void store(hn::Vec<Tag<T> > total, T* output) {
  const hn::Rebind<T, Tag<T> > stored;
  if constexpr (hwy::IsSame<T, hwy::float16_t>()) {
    hn::StoreU(hn::DemoteTo(stored, total), stored, output);
  } else if constexpr (hwy::IsSame<T, hwy::bfloat16_t>()) {
    // Highway's own conversion truncates.
    const hn::RebindToUnsigned<Tag<T> > words;
    const auto bits = hn::BitCast(words, total);
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(total)),
                                        hn::Or(bits, hn::Set(words, 0x0040'0000)),
                                        hn::Add(hn::Add(bits, is_odd), hn::Set(words, 0x7FFF)));
    const auto exact = hn::BitCast(Tag<T>(), hn::And(rounded, hn::Set(words, 0xFFFF'0000)));
    hn::StoreU(hn::DemoteTo(stored, exact), stored, output);
  } else {
    hn::StoreU(total, stored, output);
  }
}

template <Reduction kReduction, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (kReduction == Reduction::sum || kReduction == Reduction::mean) {
    return hn::Add(a, b);
  } else if constexpr (kReduction == Reduction::product) {
    return hn::Mul(a, b);
  } else if constexpr (hwy::IsFloat<hn::TFromV<V> >()) {
    const auto wins = kReduction == Reduction::min ? hn::Lt(b, a) : hn::Lt(a, b);
    return hn::IfThenElse(hn::Or(wins, hn::IsNaN(b)), b, a);
  } else {
    return kReduction == Reduction::min ? hn::Min(a, b) : hn::Max(a, b);
  }
}

template <class T, Reduction kReduction>
std::size_t fold_lanes(const Fold& job) {
  const auto [dtype, reduction, inputs, output, count] = job;
  const std::size_t lanes = hn::Lanes(Tag<T>());
  const std::size_t end = count - (count % lanes);
  // In registers, since a store might change what `inputs` points to.
  const void* const first = inputs[0];
  const void* const second = inputs.size() > 1 ? inputs[1] : nullptr;
  for (std::size_t index = 0; index < end; index += lanes) {
    auto total = load<T>(first, index);
    if (second != nullptr) total = combine<kReduction>(total, load<T>(second, index));
    for (std::size_t rank = 2; rank < inputs.size(); ++rank) {
      total = combine<kReduction>(total, load<T>(inputs[rank], index));
    }
    if constexpr (kReduction == Reduction::mean) {
      total = hn::Div(total, hn::Set(Tag<T>(), static_cast<float>(inputs.size())));
    }
    store<T>(total, static_cast<T*>(output) + index);
  }
  return end;
}

/// Sums and products wrap, so an integer's are those of the `Unsigned` one.
template <class T, class Unsigned = T>
std::size_t fold_type(const Fold& job) {
  constexpr bool kIsFloat = hwy::IsFloat<hn::TFromD<Tag<T> > >();
  if (job.reduction == Reduction::sum) return fold_lanes<Unsigned, Reduction::sum>(job);
  if (job.reduction == Reduction::min) return fold_lanes<T, Reduction::min>(job);
  if (job.reduction == Reduction::max) return fold_lanes<T, Reduction::max>(job);
  if constexpr (kIsFloat || sizeof(T) == 2 || sizeof(T) == 4) {
    if (job.reduction == Reduction::product) return fold_lanes<Unsigned, Reduction::product>(job);
  }
  if constexpr (kIsFloat) return fold_lanes<T, Reduction::mean>(job);
  return 0;
}

std::size_t fold_prefix(const Fold& job) {
  if (job.dtype == DType::i8) return fold_type<std::int8_t, std::uint8_t>(job);
  if (job.dtype == DType::i16) return fold_type<std::int16_t, std::uint16_t>(job);
  if (job.dtype == DType::i32) return fold_type<std::int32_t, std::uint32_t>(job);
  if (job.dtype == DType::i64) return fold_type<std::int64_t, std::uint64_t>(job);
  if (job.dtype == DType::u8) return fold_type<std::uint8_t>(job);
  if (job.dtype == DType::u16) return fold_type<std::uint16_t>(job);
  if (job.dtype == DType::u32) return fold_type<std::uint32_t>(job);
  if (job.dtype == DType::u64) return fold_type<std::uint64_t>(job);
  if (job.dtype == DType::f16) return fold_type<hwy::float16_t>(job);
  if (job.dtype == DType::bf16) return fold_type<hwy::bfloat16_t>(job);
  if (job.dtype == DType::f32) return fold_type<float>(job);
  if (job.dtype == DType::f64) return fold_type<double>(job);
  return 0;
}

#endif

}  // namespace
}  // namespace baton::detail::collectives::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace baton::detail::collectives {

std::size_t fold_vectors(const Fold& job) {
#if HWY_TARGETS & HWY_AVX3
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    return N_AVX3::fold_prefix(job);
  }
#endif
#if HWY_TARGETS & HWY_AVX2
  // Every processor with these has F16C, which not every compiler can ask for.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
      __builtin_cpu_supports("fma")) {
    return N_AVX2::fold_prefix(job);
  }
#endif
  return HWY_STATIC_DISPATCH(fold_prefix)(job);
}

}  // namespace baton::detail::collectives
#endif
