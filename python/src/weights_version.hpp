#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <unordered_map>

#include "baton/weights.hpp"
#include "python/src/tensor_holding.hpp"

namespace baton::python {

/// A version of weights as Python has it, which stays good in a forked child. It needs the GIL.
class HeldVersion {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  HeldVersion(WeightsVersion version);

  [[nodiscard]] std::uint64_t number() const noexcept { return version_.number; }
  /// With the blocks as this process holds them.
  [[nodiscard]] WeightsVersion get() const;
  [[nodiscard]] nb::object arrays(bool as_torch) const;

  /// True only if `state` has the same names, and under each a PyTorch tensor with the same bits.
  [[nodiscard]] bool is_in(const nb::dict& state) const;

 private:
  WeightsVersion version_;
  std::unordered_map<const detail::Storage*, StorageRef> holdings_;
};

}  // namespace baton::python

template <>
struct baton::detail::Codec<baton::python::HeldVersion> {
  static constexpr bool kUnique = false;
  static std::string name() { return wire_name<WeightsVersion>(); }
  static void write(const Writer& writer, const python::HeldVersion& version) {
    Codec<WeightsVersion>::write(writer, version.get());
  }
  static Result<python::HeldVersion> read(const Reader& reader) {
    return python::HeldVersion(BATON_TRY(Codec<WeightsVersion>::read(reader)));
  }
};
