// Dtypes, shapes and devices as text.

#include <fmt/core.h>

#include <array>
#include <ostream>

#include "baton/detail/text.hpp"
#include "baton/device.hpp"
#include "baton/dtype.hpp"
#include "baton/shape.hpp"

namespace baton {

std::string_view to_string(DType dtype) noexcept {
  static constexpr std::array<std::string_view, detail::kDTypeCount> kNames = {
      "boolean",      "i8",      "i16",     "i32",     "i64",     "u8",
      "u16",          "u32",     "u64",     "f8_e4m3", "f8_e5m2", "f16",
      "bf16",         "f32",     "f64",     "c64",     "c128",    "f8_e4m3_fnuz",
      "f8_e5m2_fnuz", "f8_e8m0", "f6_e2m3", "f6_e3m2", "f4_e2m1", "f4_e2m1_x2"};
  return detail::enumerator_name(kNames, dtype);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

std::string to_string(Shape shape) {
  std::string text = "[";
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (dim == kMaxRank) return text + ", ...]";
    if (dim != 0) text += ", ";
    text += std::to_string(shape[dim]);
  }
  return text + ']';
}

std::ostream& operator<<(std::ostream& out, Shape shape) { return out << to_string(shape); }

std::string to_string(Device device) {
  if (device == cpu()) return "cpu";
  return fmt::format("{}:{}", device.kind == DeviceKind::cuda ? "cuda" : "cpu", device.index);
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

}  // namespace baton
