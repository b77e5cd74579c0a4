#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "baton/message.hpp"

namespace baton {

/// What a stack has in place of the frames before its episode's first.
enum class StackPadding : std::uint8_t {
  repeat = 0,  ///< That first frame.
  zeros = 1,
};

/// Has a replay store the steps of episodes, each once, and put records together as it samples.
///
/// A record is a map. It has the fields of a step, and `next_` before each name in `next`, and:
/// - under the name in `reward`, the discounted sum of the rewards of `k` steps, where `k` is
///   `n_steps` or as many as the episode has left;
/// - `terminated`, if those steps end the episode so;
/// - `discount`, which is `pow(discount, k)`, or 0 if `terminated`;
/// - in a sequence, `mask`, which is false where it is padded with zeros.
struct Episodes {
  /// For a stack, `n_steps` and `sequence_length`.
  static constexpr std::uint64_t kMaxSteps = std::uint64_t{1} << 16;

  /// The fields that come as stacks of their last so many frames, oldest first. A name such as
  /// "obs.image" picks a part of a field.
  std::map<std::string, std::uint64_t> stack;
  /// The fields that also come as they are `k` steps later.
  std::vector<std::string> next;
  std::uint64_t n_steps = 1;
  /// From 0 to 1.
  double discount = 0.99;
  /// The field, which is kept as `f32`. Steps may lack it if `n_steps` is 1.
  std::string reward = "reward";
  StackPadding padding = StackPadding::repeat;

  /// Unless 0, a record is a sequence of so many consecutive transitions.
  std::uint64_t sequence_length = 0;
  /// A sequence starts at every so many steps of an episode: from 1 to `sequence_length`.
  std::uint64_t stride = 1;
  /// Whether the steps that no whole sequence covers get a padded one, or are left out.
  bool pad_sequences = true;
};
BATON_MESSAGE_NAMED(Episodes, "baton.Episodes", stack, next, n_steps, discount, reward, padding,
                    sequence_length, stride, pad_sequences)

}  // namespace baton
