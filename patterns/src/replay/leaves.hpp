#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>

#include "baton/value.hpp"

namespace baton::detail::replay {

/// The part of a record, or of stacked records, that goes into one column. It lasts only for the
/// visit.
struct Leaf {
  std::string_view path;  ///< `record.obs[0]`: the same for a struct's field and a map's key.
  Value* value;
  std::string_view label;  ///< The innermost of the labels by which Python names its types.
};

Value padded_of(Value values, Value lengths);
/// A map with the fields of a `Padded` counts too, since a TensorDict can hold it only as that.
bool is_padded(const Value& value);

enum class Match : std::uint8_t { none, below, itself };

/// How the leaf at `path` stands to a field that a user calls `name`: "obs.image", "obs[0]",
/// "record.obs", or "record" for all of it.
Match match_name(std::string_view path, std::string_view name);

/// Whether the list at a path is one array of varying length. Any other has a leaf for each item.
using Varies = FunctionRef<bool(std::string_view path)>;

/// Fails with `type_mismatch` for what cannot be stacked, and with `invalid_argument` for a record
/// that has no leaf or is past a limit.
Result<void> for_each_leaf(Value& record, bool is_stacked, Varies varies,
                           FunctionRef<Result<void>(const Leaf&)> visit);

/// A copy of `record`, with its number in place of each of `leaves` and that one's labels.
Result<Value> form_of(const Value& record, const std::map<const Value*, std::size_t>& leaves);

}  // namespace baton::detail::replay
