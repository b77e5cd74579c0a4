#pragma once

#include "serialization/src/capnp.hpp"

#include <baton/schema/value.capnp.h>

#include <cstddef>

#include "baton/detail/attachments.hpp"
#include "baton/detail/reader.hpp"
#include "baton/detail/writer.hpp"

// Where a frame's payload meets the codecs.

namespace baton::detail {

/// Starts a message at `root`, which must be untouched.
Writer make_writer(schema::Value::Builder root, OutTable& table);

/// Starts reading the message at `root`. The table forgets what its storages were read as, so
/// nothing from an earlier reader of it may still be writable.
Reader make_reader(schema::Value::Reader root, InTable& table);

/// The limits for a frame of `words`: enough to decode it three times, and too few for pointers
/// that share a target to pass for a much larger frame.
inline capnp::ReaderOptions reader_options(std::size_t words) noexcept {
  // A list and its element each count as a level, and the frame around the payload takes a few.
  return {.traversalLimitInWords = 4 * words + 64, .nestingLimit = 2 * kMaxNesting + 16};
}

}  // namespace baton::detail
