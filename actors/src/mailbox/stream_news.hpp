#pragma once

#include <cstdint>
#include <string>

#include "baton/detail/sending.hpp"
#include "baton/down.hpp"

namespace baton::detail {

/// What a channel is told, past its queue, about how its stream ends. The numbers travel.
struct StreamNews {
  enum class Kind : std::uint8_t {
    loss = 0,  ///< A sender has gone with `who`, and `text` says how.
    replaced =
        1,    ///< The sender of `who` is not lost: its successor gets it, or its spawner has it.
    end = 2,  ///< From the node upstream: it has sent all. With a `text`, that is not all.
  };

  Kind kind{};
  ActorId who;            ///< With the number 0, a whole node.
  bool is_final = false;  ///< For a loss that no successor makes good.
  std::string text;
  StrongRefPtr sender;  ///< Keeps the channel open until the news has left this node.
};

}  // namespace baton::detail
