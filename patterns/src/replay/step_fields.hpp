#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "baton/episodes.hpp"
#include "patterns/src/replay/columns.hpp"

namespace baton::detail::replay {

inline constexpr std::string_view kNextPrefix = "next_";
inline constexpr std::string_view kDiscountField = "discount";
inline constexpr std::string_view kTerminatedField = "terminated";
inline constexpr std::string_view kMaskField = "mask";

/// The columns that the names in an `Episodes` stand for.
struct StepFields {
  /// Fails with `invalid_argument` if the steps in `columns` do not suit `episodes`.
  static Result<StepFields> find(const Episodes& episodes, const Columns& columns);

  /// Fails unless `last` has all that a record of a truncated episode takes from it.
  [[nodiscard]] Result<void> check_has_next(const Columns::Rows& last,
                                            const Columns& columns) const;

  std::vector<std::uint64_t> frames;  ///< By column. 0 for one that is in no stack.
  std::vector<std::size_t> next;
  std::optional<std::size_t> reward;
};

/// Has the reward of some steps be `f32`, whatever numbers it was given in, so that the first
/// reward's type decides nothing.
class RewardAsFloat {
 public:
  static Result<RewardAsFloat> convert(const Node& node, Value& steps, std::string_view name);

  /// For steps that go back to their writer.
  void undo() {
    if (place_ != nullptr) *place_ = std::move(given_);
  }

 private:
  Value* place_ = nullptr;
  Value given_;
};

}  // namespace baton::detail::replay
