#include "baton/detail/sparse_tensor.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace baton {

Result<void> SparseTensor::check() const {
  const auto refuse = [&](const std::string& cause) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a sparse tensor of shape {} {}", to_string(Shape(shape)), cause));
  };
  if (shape.size() > kMaxRank || std::ranges::any_of(shape, [](auto size) { return size < 0; })) {
    return refuse(fmt::format("needs at most {} extents, none of them negative", kMaxRank));
  }
  if (indices.dtype() != DType::i64 || indices.rank() != 2 ||
      indices.shape()[0] > std::ssize(shape)) {
    return refuse(fmt::format("needs indices of i64[s, n] with s up to {}, not {}", shape.size(),
                              describe_type(indices)));
  }
  const auto wanted =
      detail::shape_of_rows(indices.shape()[1], std::span(shape).subspan(indices.shape()[0]));
  if (values.shape() != Shape(wanted)) {
    return refuse(fmt::format("with indices of shape {} needs values of shape {}, not {}",
                              to_string(indices.shape()), to_string(Shape(wanted)),
                              to_string(values.shape())));
  }
  if (values.device() != indices.device()) {
    return refuse(fmt::format("has its indices on {}, but its values on {}",
                              to_string(indices.device()), to_string(values.device())));
  }
  return {};
}

}  // namespace baton
