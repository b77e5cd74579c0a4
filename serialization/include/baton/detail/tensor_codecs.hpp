#pragma once

#include <string>
#include <string_view>

#include "baton/detail/codec.hpp"
#include "baton/tensor.hpp"

// A tensor travels as its layout, its access and the index of its storage in the table.

namespace baton::detail {

/// The wire name of the kind of tensor that has `rights`.
std::string_view tensor_kind_name(Rights rights) noexcept;

/// Each kind is read from its own kind or from a `TensorMut`. A `TensorMut` is read only while the
/// table has the one handle to its storage.
template <class Kind, Rights kRights>
struct TensorCodec {
  static constexpr bool kUnique = kRights == Rights::unique;

  static std::string name() { return std::string(tensor_kind_name(kRights)); }
  static void write(const Writer& writer, const Kind& tensor);
  static Result<Kind> read(const Reader& reader);
};

template <>
struct Codec<Tensor> : TensorCodec<Tensor, Rights::frozen> {};
template <>
struct Codec<TensorMut> : TensorCodec<TensorMut, Rights::unique> {};
template <>
struct Codec<SharedTensor> : TensorCodec<SharedTensor, Rights::shared> {};

}  // namespace baton::detail
