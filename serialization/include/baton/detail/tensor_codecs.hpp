#pragma once

#include <cstdint>
#include <string>

#include "baton/detail/codec.hpp"
#include "baton/tensor.hpp"

// A tensor travels as its layout, its access and the index of its storage in the table.

namespace baton::detail {

/// Read from a `Tensor` or a `TensorMut`.
template <>
struct Codec<Tensor> {
  static constexpr bool kUnique = false;

  static std::string name() { return "Tensor"; }
  static void write(const Writer& writer, const Tensor& tensor);
  static Result<Tensor> read(const Reader& reader);
};

/// Read from a `TensorMut`, and only while the table has the one handle to its storage.
template <>
struct Codec<TensorMut> {
  static constexpr bool kUnique = true;

  static std::string name() { return "TensorMut"; }
  static void write(const Writer& writer, const TensorMut& tensor);
  static Result<TensorMut> read(const Reader& reader);
};

/// Read from a `SharedTensor` or a `TensorMut`.
template <>
struct Codec<SharedTensor> {
  static constexpr bool kUnique = false;

  static std::string name() { return "SharedTensor"; }
  static void write(const Writer& writer, const SharedTensor& tensor);
  static Result<SharedTensor> read(const Reader& reader);
};

}  // namespace baton::detail
