#pragma once

#include <cstddef>
#include <span>

#include "baton/value.hpp"

// The part of CBOR (RFC 8949) that a replay's file uses: null, booleans, integers, 64-bit floats,
// and bytes, text, arrays and maps of definite length. nlohmann's reader would take bytes one at a
// time, and has no limit on depth.

namespace baton::detail::replay {

/// Whatever else `value` holds becomes null.
void append_cbor(const Value& value, Value::Bytes& out);

/// Fails with `malformed` unless `bytes` are exactly one item. An integer is a `std::int64_t` if it
/// fits one.
Result<Value> parse_cbor(std::span<const std::byte> bytes);

}  // namespace baton::detail::replay
