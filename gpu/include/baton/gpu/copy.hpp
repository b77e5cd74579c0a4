#pragma once

#include "baton/tensor.hpp"

namespace baton {
namespace detail {

/// A parameter that takes any tensor to read.
struct Input {
  Input(const Tensor& frozen) noexcept : tensor(frozen), source(Source::stable) {}
  Input(const TensorBase& any) noexcept : tensor(any), source(Source::may_change) {}

  const TensorBase& tensor;
  Source source;
};

/// A parameter that takes a tensor which may be written: a named `TensorMut`, or a `SharedTensor`.
struct Output {
  Output(TensorMut& unique) noexcept : tensor(unique) {}
  Output(const SharedTensor& shared) noexcept : tensor(shared) {}

  const TensorBase& tensor;
};

/// Fails if two indices may name one element.
Result<void> check_writable(const TensorBase& tensor);

}  // namespace detail

namespace gpu {

/// Sets the elements of `to`, a `TensorMut` or `SharedTensor`, to those of `from`. Either may be on
/// any device, with any strides; they must not partly overlap.
///
/// The work is ordered on the current streams of both devices. The caller waits for it only if `to`
/// is on the host, or `from` is on the host and is not a `Tensor`.
///
/// Fails with `type_mismatch` for another dtype or shape, with `invalid_argument` if two indices of
/// `to` name one element, and with `unsupported` if it needs a kernel and Baton was built without.
Result<void> copy(detail::Input from, detail::Output to);

/// As `copy`, but adds. Integers wrap, booleans are or-ed, and floats round to nearest.
Result<void> add(detail::Input from, detail::Output to);

}  // namespace gpu
}  // namespace baton
