#include "baton/dtype.hpp"

#include <array>
#include <ostream>

#include "baton/detail/text.hpp"

namespace baton {

std::string_view to_string(DType dtype) noexcept {
  static constexpr std::array<std::string_view, 17> kNames = {
      "boolean", "i8",      "i16", "i32",  "i64", "u8",  "u16", "u32", "u64",
      "f8_e4m3", "f8_e5m2", "f16", "bf16", "f32", "f64", "c64", "c128"};
  return detail::enumerator_name(kNames, dtype);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace baton
