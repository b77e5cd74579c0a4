#pragma once

#include <cstddef>

#include "baton/detail/attachments.hpp"
#include "baton/detail/reader.hpp"
#include "baton/detail/writer.hpp"
#include "serialization/src/wire_access.hpp"

// Where a frame's payload meets the codecs.

namespace baton::detail {

/// Starts a message at `root`, which must be untouched.
inline Writer make_writer(schema::Value::Builder root, OutTable& table) {
  table.bytes = sizeof(capnp::word) + kValueBytes;
  table.storage_indices.reset();
  return WireAccess::writer(root, table, 0);
}

/// Starts reading the message at `root`. Nothing from an earlier reader of it may still be
/// writable.
inline Reader make_reader(schema::Value::Reader root, InTable& table) {
  return WireAccess::reader(root, table, nullptr, 0, 0);
}

/// The limits for a frame of `words`: enough to decode it three times, and too few for pointers
/// that share a target to pass for a much larger frame.
inline capnp::ReaderOptions reader_options(std::size_t words) noexcept {
  // A list and its element each count as a level, and the frame around the payload takes a few.
  return {.traversalLimitInWords = 4 * words + 64, .nestingLimit = 2 * kMaxNesting + 16};
}

}  // namespace baton::detail
