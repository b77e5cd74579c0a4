#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "baton/batcher.hpp"

// The parts of a request that may vary in size. They are taken out while it waits, so that what is
// left is compared and stacked like any request.

namespace baton::detail::batching {

struct VaryingPart {
  [[nodiscard]] bool is_padded() const noexcept { return padding != nullptr; }
  /// Where it belongs in `request`, or in a batch of such requests.
  [[nodiscard]] Value& place_in(Value& request) const;

  std::vector<std::size_t> route;    ///< The index of each part on the way to it.
  const Padding* padding = nullptr;  ///< Null if it goes in a list.
  Value value;                       ///< If it is padded, a tensor, perhaps under labels.
  std::string kind;                  ///< All about it but its sizes, numbers and elements.
  std::int64_t length = 0;           ///< If it is padded.
  std::uint64_t step_bytes = 0;      ///< For each unit of `length`.
  std::uint64_t message_bytes = 0;   ///< If it goes in a list: at most what it adds to a message.
};

struct Request {
  /// `options` has to outlast the result. Fails with `invalid_argument` for what cannot be batched.
  /// `is_arguments` is as `Caller::sends_arguments`.
  static Result<Request> prepare(Value whole, const BatchOptions& options, bool is_arguments);

  [[nodiscard]] bool is_like(const Request& other) const;
  /// As it was sent, or as good.
  Value into_whole() &&;

  Value fixed;  ///< With none for each part that varies.
  std::vector<VaryingPart> varying;
};

/// Throws `invalid_argument` if a path is named twice.
void check_paths(const BatchOptions& options);

}  // namespace baton::detail::batching
