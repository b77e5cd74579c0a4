#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace baton::detail {

/// What a node keeps in its pool's header, for others to read once its process is gone.
struct NodeRecord {
  static constexpr std::size_t kMostInHand = 32;

  /// For a forked child: whether it is given senders. See forked_child.hpp.
  enum class Gift : std::uint8_t {
    none,
    likely,   ///< They are lost if it is known to have failed.
    certain,  ///< They are lost unless it is known not to have.
  };

  /// What a spawned process has printed since its last newline. Its parent prints it, should it
  /// die.
  struct UnfinishedLine {
    std::atomic<std::uint32_t> size;
    std::array<char, 4095> bytes;  ///< With a newline, what a pipe takes in one piece.
  };

  void set_name(std::string_view text) noexcept {
    name = {};
    text.copy(name.data(), name.size());
  }

  std::array<char, 64> name;  ///< Of the actor that the process is for, or of its program.
  /// Not zero if it left a channel whose receiver has to be told, and could not be reached.
  std::atomic<std::uint32_t> left_cut_streams;
  /// Keys of the senders in the message that its actor is handling, up to the first 0.
  std::array<std::atomic<std::uint64_t>, kMostInHand> in_hand;
  /// Not zero while its process is a pool's worker with no task, whose death loses no sender.
  std::atomic<std::uint8_t> is_idle;
  /// Zero for the pool with which a forked child holds its loans. The next two are for that.
  std::atomic<std::uint8_t> has_node;
  std::atomic<Gift> gift;
  std::atomic<std::uint32_t> forked_pid;
  std::array<UnfinishedLine, 2> unfinished_lines;  ///< Of stdout and stderr.
};

}  // namespace baton::detail
