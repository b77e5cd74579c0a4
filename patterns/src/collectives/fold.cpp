#include "patterns/src/collectives/fold.hpp"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "baton/detail/float8.hpp"
#include "baton/detail/text.hpp"

namespace baton::detail::collectives {
namespace {

constexpr std::array<std::string_view, 5> kReductionNames = {"sum", "product", "min", "max",
                                                             "mean"};

__extension__ using WideInteger = __int128;

/// Reads each element as a `Total`, and writes what `finish` makes of their combination.
template <class T, class Total>
void fold_each(const Fold& job, std::size_t start, auto combine, auto finish) {
  for (std::size_t index = start; index < job.count; ++index) {
    const auto read = [&](const void* input) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number.
      return static_cast<Total>(static_cast<const T*>(input)[index]);
    };
    Total total = read(job.inputs.front());
    for (const void* input : job.inputs.subspan(1)) total = combine(total, read(input));
    static_cast<T*>(job.output)[index] = static_cast<T>(finish(total));
  }
}

template <class T>
void fold_integers(const Fold& job, std::size_t start) {
  const auto same = [](auto total) { return total; };
  switch (job.reduction) {
    case Reduction::sum:
      return fold_each<T, std::uint64_t>(job, start, [](auto a, auto b) { return a + b; }, same);
    case Reduction::product:
      return fold_each<T, std::uint64_t>(job, start, [](auto a, auto b) { return a * b; }, same);
    case Reduction::min:
      return fold_each<T, T>(job, start, [](T a, T b) { return b < a ? b : a; }, same);
    case Reduction::max:
      return fold_each<T, T>(job, start, [](T a, T b) { return a < b ? b : a; }, same);
    case Reduction::mean:
      using Total = std::conditional_t<sizeof(T) == 8, WideInteger, std::int64_t>;
      return fold_each<T, Total>(
          job, start, [](Total a, Total b) { return a + b; },
          [&](Total total) { return total / std::ssize(job.inputs); });
  }
}

template <class T, class Total = float>
void fold_floats(const Fold& job, std::size_t start) {
  const auto combine = [&](Total a, Total b) {
    if (job.reduction == Reduction::product) return a * b;
    if (job.reduction == Reduction::min) return b < a || std::isnan(b) ? b : a;
    if (job.reduction == Reduction::max) return a < b || std::isnan(b) ? b : a;
    return a + b;
  };
  fold_each<T, Total>(job, start, combine, [&](Total total) {
    return job.reduction == Reduction::mean ? total / static_cast<Total>(job.inputs.size()) : total;
  });
}

template <class Part>
void multiply_complex(const Fold& job) {
  using Complex = std::array<Part, 2>;
  const auto multiply = [](Complex a, Complex b) {
    return Complex{(a[0] * b[0]) - (a[1] * b[1]), (a[0] * b[1]) + (a[1] * b[0])};
  };
  fold_each<Complex, Complex>(job, 0, multiply, [](Complex total) { return total; });
}

bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }

/// The same work in terms of fewer dtypes.
Fold simplify(Fold job) {
  if (job.dtype == DType::boolean) {
    const bool is_any = job.reduction == Reduction::sum || job.reduction == Reduction::max;
    job.reduction = is_any ? Reduction::max : Reduction::min;
    job.dtype = DType::u8;
  } else if (is_complex(job.dtype) && job.reduction != Reduction::product) {
    job.dtype = job.dtype == DType::c64 ? DType::f32 : DType::f64;
    job.count *= 2;
  }
  return job;
}

}  // namespace

std::string_view name_of(Reduction reduction) {
  return enumerator_name(kReductionNames, reduction);
}

Result<void> check_foldable(DType dtype, Reduction reduction) {
  const bool compares = reduction == Reduction::min || reduction == Reduction::max;
  if (reduction > Reduction::mean || !has_arithmetic(dtype) || (is_complex(dtype) && compares) ||
      (dtype == DType::boolean && reduction == Reduction::mean)) {
    return Error(
        ErrorKind::invalid_argument,
        fmt::format("{} has no {}: convert it{}", to_string(dtype), name_of(reduction),
                    has_arithmetic(dtype) ? ", or choose another reduction" : " to a wider float"));
  }
  return {};
}

void fold(Fold job) {
  job = simplify(job);
  const std::size_t start = fold_vectors(job);
  switch (job.dtype) {
    case DType::i8:
      return fold_integers<std::int8_t>(job, start);
    case DType::i16:
      return fold_integers<std::int16_t>(job, start);
    case DType::i32:
      return fold_integers<std::int32_t>(job, start);
    case DType::i64:
      return fold_integers<std::int64_t>(job, start);
    case DType::boolean:
    case DType::u8:
      return fold_integers<std::uint8_t>(job, start);
    case DType::u16:
      return fold_integers<std::uint16_t>(job, start);
    case DType::u32:
      return fold_integers<std::uint32_t>(job, start);
    case DType::u64:
      return fold_integers<std::uint64_t>(job, start);
    case DType::f8_e4m3:
      return fold_floats<E4M3>(job, start);
    case DType::f8_e5m2:
      return fold_floats<E5M2>(job, start);
    case DType::f16:
      return fold_floats<Float16>(job, start);
    case DType::bf16:
      return fold_floats<BFloat16>(job, start);
    case DType::f32:
      return fold_floats<float>(job, start);
    case DType::f64:
      return fold_floats<double, double>(job, start);
    case DType::c64:
      return multiply_complex<float>(job);
    case DType::c128:
      return multiply_complex<double>(job);
    default:  // `check_foldable` has refused it.
      return;
  }
}

}  // namespace baton::detail::collectives
