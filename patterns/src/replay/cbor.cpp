#include "patterns/src/replay/cbor.hpp"

#include <bit>
#include <cstdint>
#include <string>
#include <utility>

namespace baton::detail::replay {
namespace {

enum class Major : std::uint8_t { natural, negative, bytes, text, array, map, tag, simple };

constexpr std::uint8_t kCborFalse = 20;
constexpr std::uint8_t kCborTrue = 21;
constexpr std::uint8_t kCborNull = 22;
/// From here to `kEightBytesFollow`, an item's argument is in the next 1, 2, 4 or 8 bytes.
constexpr std::uint8_t kOneByteFollows = 24;
constexpr std::uint8_t kEightBytesFollow = 27;

// These bound the stack and the heap that a forged file can take.
constexpr std::size_t kMaxCborDepth = 64;
constexpr std::uint64_t kMaxCborItems = 1 << 21;

void append_head(Major major, std::uint8_t extra, std::uint64_t argument, Value::Bytes& out) {
  out.push_back(static_cast<std::byte>((static_cast<unsigned>(major) << 5) | extra));
  if (extra < kOneByteFollows) return;
  for (unsigned left = 1U << (extra - kOneByteFollows); left-- != 0;) {
    out.push_back(static_cast<std::byte>(argument >> (8 * left)));
  }
}

void append_head(Major major, std::uint64_t argument, Value::Bytes& out) {
  if (argument < kOneByteFollows) {
    return append_head(major, static_cast<std::uint8_t>(argument), 0, out);
  }
  const auto bytes = (static_cast<unsigned>(std::bit_width(argument)) + 7) / 8;
  const auto extra = kOneByteFollows + std::countr_zero(std::bit_ceil(bytes));
  append_head(major, static_cast<std::uint8_t>(extra), argument, out);
}

void append_string(Major major, std::span<const std::byte> bytes, Value::Bytes& out) {
  append_head(major, bytes.size(), out);
  out.insert(out.end(), bytes.begin(), bytes.end());
}

class CborParser {
 public:
  explicit CborParser(std::span<const std::byte> bytes) : left_(bytes) {}

  [[nodiscard]] bool is_done() const { return left_.empty(); }

  Result<Value> item(std::size_t depth) {
    if (depth > kMaxCborDepth) return fault("nests too deep");
    const auto first = std::to_integer<std::uint8_t>(BATON_TRY(take(1))[0]);
    const auto extra = static_cast<std::uint8_t>(first & 31);
    const std::uint64_t argument = BATON_TRY(take_argument(extra));
    const bool is_small = std::in_range<std::int64_t>(argument);
    switch (static_cast<Major>(first >> 5)) {
      case Major::natural:
        return is_small ? Value(static_cast<std::int64_t>(argument)) : Value(argument);
      case Major::negative:
        if (is_small) return Value(-1 - static_cast<std::int64_t>(argument));
        break;
      case Major::bytes:
        return take_string<Value::Bytes>(argument);
      case Major::text:
        return take_string<std::string>(argument);
      case Major::array:
        return take_array(argument, depth);
      case Major::map:
        return take_map(argument, depth);
      case Major::simple:
        if (extra == kEightBytesFollow) return Value(std::bit_cast<double>(argument));
        if (extra == kCborFalse || extra == kCborTrue) return Value(extra == kCborTrue);
        if (extra == kCborNull) return Value();
        break;
      case Major::tag:
        break;
    }
    return fault("has an item of an unknown kind");
  }

  static Error fault(std::string_view what) {
    return {ErrorKind::malformed, std::string("its CBOR ").append(what)};
  }

 private:
  Result<std::span<const std::byte>> take(std::uint64_t count) {
    if (count > left_.size()) return fault("ends within an item");
    return std::exchange(left_, left_.subspan(count)).first(count);
  }

  Result<std::uint64_t> take_argument(std::uint8_t extra) {
    if (extra < kOneByteFollows) return extra;
    if (extra > kEightBytesFollow) return fault("has an item of no definite length");
    std::uint64_t argument = 0;
    for (const std::byte next : BATON_TRY(take(1U << (extra - kOneByteFollows)))) {
      argument = (argument << 8) | std::to_integer<std::uint64_t>(next);
    }
    return argument;
  }

  template <class String>
  Result<Value> take_string(std::uint64_t size) {
    using Element = String::value_type;
    const auto* first = reinterpret_cast<const Element*>(BATON_TRY(take(size)).data());
    return Value(String(first, first + size));
  }

  Result<void> count_items(std::uint64_t count) {
    if (count > items_left_) return fault("has too many items");
    items_left_ -= count;
    return {};
  }

  Result<Value> take_array(std::uint64_t count, std::size_t depth) {
    BATON_TRY(count_items(count));
    Value::List list;
    while (list.size() < count) list.push_back(BATON_TRY(item(depth + 1)));
    return Value(std::move(list));
  }

  Result<Value> take_map(std::uint64_t count, std::size_t depth) {
    BATON_TRY(count_items(count));
    Value::Map map;
    while (map.size() < count) {
      Value key = BATON_TRY(item(depth + 1));
      Value value = BATON_TRY(item(depth + 1));
      map.emplace_back(std::move(key), std::move(value));
    }
    return Value(std::move(map));
  }

  std::span<const std::byte> left_;
  std::uint64_t items_left_ = kMaxCborItems;
};

}  // namespace

void append_cbor(const Value& value, Value::Bytes& out) {
  if (const auto* flag = value.get_if<bool>()) {
    append_head(Major::simple, *flag ? kCborTrue : kCborFalse, out);
  } else if (const auto* natural = value.get_if<std::uint64_t>()) {
    append_head(Major::natural, *natural, out);
  } else if (const auto* integer = value.get_if<std::int64_t>()) {
    const auto bits = static_cast<std::uint64_t>(*integer);
    *integer < 0 ? append_head(Major::negative, ~bits, out)
                 : append_head(Major::natural, bits, out);
  } else if (const auto* real = value.get_if<double>()) {
    append_head(Major::simple, kEightBytesFollow, std::bit_cast<std::uint64_t>(*real), out);
  } else if (const auto* bytes = value.get_if<Value::Bytes>()) {
    append_string(Major::bytes, *bytes, out);
  } else if (const auto* text = value.get_if<std::string>()) {
    append_string(Major::text, std::as_bytes(std::span(*text)), out);
  } else if (const auto* list = value.get_if<Value::List>()) {
    append_head(Major::array, list->size(), out);
    for (const Value& item : *list) append_cbor(item, out);
  } else if (const auto* map = value.get_if<Value::Map>()) {
    append_head(Major::map, map->size(), out);
    for (const auto& [key, item] : *map) {
      append_cbor(key, out);
      append_cbor(item, out);
    }
  } else {
    append_head(Major::simple, kCborNull, out);
  }
}

Result<Value> parse_cbor(std::span<const std::byte> bytes) {
  CborParser parser(bytes);
  Value value = BATON_TRY(parser.item(0));
  if (!parser.is_done()) return CborParser::fault("goes on after its item");
  return value;
}

}  // namespace baton::detail::replay
