#pragma once

#include <cstdint>

namespace baton {

enum class DeviceKind : std::uint8_t { cpu = 0 };

/// Where a tensor's bytes are.
struct Device {
  DeviceKind kind = DeviceKind::cpu;
  std::int32_t index = 0;

  friend constexpr bool operator==(Device, Device) = default;
};

/// Host memory.
constexpr Device cpu() noexcept { return {}; }

}  // namespace baton
