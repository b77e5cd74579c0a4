#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "baton/discovery.hpp"
#include "transport/src/os/ids.hpp"

namespace baton::detail {

/// What the bytes of a `TensorExport` say. `Export` in export.capnp describes each field.
struct ExportHandle {
  static constexpr std::size_t kMaxAddresses = 17;

  NodeId node = 0;
  std::vector<std::string> addresses;
  ExportKey key;

  [[nodiscard]] std::vector<std::byte> to_bytes() const;
  /// `malformed` for what is no handle. `refused`, with both versions, for one of another format.
  static Result<ExportHandle> from_bytes(std::span<const std::byte> bytes);

  friend bool operator==(const ExportHandle&, const ExportHandle&) = default;
};

}  // namespace baton::detail
