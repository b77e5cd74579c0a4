#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

#include "baton/detail/tensor_base.hpp"

// What DLPack has gained since 0.6, the oldest header that Baton builds with. The names are Baton's
// own, so that they cannot clash with a newer header's.
namespace baton::detail::dlpack {

inline constexpr std::uint32_t kMajorVersion = 1;
inline constexpr std::uint32_t kMinorVersion = 1;

inline constexpr std::uint8_t kBool = 6;
inline constexpr std::uint8_t kFloat8E4M3 = 10;
inline constexpr std::uint8_t kFloat8E4M3Fnuz = 11;
inline constexpr std::uint8_t kFloat8E5M2 = 12;
inline constexpr std::uint8_t kFloat8E5M2Fnuz = 13;
inline constexpr std::uint8_t kFloat8E8M0 = 14;
inline constexpr std::uint8_t kFloat6E2M3 = 15;
inline constexpr std::uint8_t kFloat6E3M2 = 16;
inline constexpr std::uint8_t kFloat4E2M1 = 17;

inline constexpr std::uint64_t kReadOnly = 1;

/// Laid out as `DLManagedTensorVersioned`. Under another major version, only the fields up to the
/// deleter may be read.
struct Versioned {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

inline DLManagedTensor& fields(DLManagedTensor* managed) noexcept { return *managed; }

inline Versioned& fields(DLManagedTensorVersioned* managed) noexcept {
  return *reinterpret_cast<Versioned*>(managed);
}

inline DLManagedTensorVersioned* opaque(Versioned& managed) noexcept {
  return reinterpret_cast<DLManagedTensorVersioned*>(&managed);
}

}  // namespace baton::detail::dlpack
