#pragma once

#include <csignal>

#include "board.hpp"

/// Passes each item on. Only the handle of its tensor travels.
template <class Item>
struct Relay {
  Board board;

  Item relay(Item item) const {
    if (board.move_fuse(Board::Fuse::lit, Board::Fuse::none)) {
      board.orphaned() = item.tensor.nbytes();
      static_cast<void>(std::raise(SIGKILL));
    }
    return item;
  }
};
