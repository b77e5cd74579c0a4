#include "patterns/src/replay/packed_strings.hpp"

#include <memory>
#include <string>
#include <utility>

#include "patterns/src/nesting.hpp"
#include "patterns/src/replay/rows.hpp"

namespace baton::detail::replay {
namespace {

Error damaged_strings() { return {ErrorKind::malformed, "the message has damaged strings"}; }

/// Null unless `value` is such a tensor, contiguous and on the host.
const TensorBase* host_tensor_in(const Value& value, DType dtype) {
  const TensorBase* const tensor = nesting::tensor_in(value);
  if (tensor == nullptr || tensor->dtype() != dtype) return nullptr;
  return is_dense_on_host(*tensor) ? tensor : nullptr;
}

Value nested_strings(Kind kind, Shape shape, const std::span<const std::byte>*& next) {
  if (shape.empty()) {
    const auto bytes = *next++;
    if (kind == Kind::bytes) return Value::Bytes(bytes.begin(), bytes.end());
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  Value::List list(shape[0]);
  for (Value& item : list) item = nested_strings(kind, shape.subspan(1), next);
  return list;
}

}  // namespace

std::optional<Kind> kind_of_string(const Value& value) {
  if (value.get_if<std::string>() != nullptr) return Kind::text;
  if (value.get_if<Value::Bytes>() != nullptr) return Kind::bytes;
  const auto* label = value.get_if<Value::Alternative>();
  if (label == nullptr || !label->value) return std::nullopt;
  if (label->name == kPackedTextLabel) return Kind::text;
  return label->name == kPackedBytesLabel ? std::optional(Kind::bytes) : std::nullopt;
}

std::optional<std::span<const std::byte>> bytes_of_string(const Value& value) {
  if (const auto* text = value.get_if<std::string>()) return std::as_bytes(std::span(*text));
  if (const auto* bytes = value.get_if<Value::Bytes>()) return std::span(*bytes);
  return std::nullopt;
}

Value pack_strings(Kind kind, Value bytes, Value lengths) {
  Value::List parts;
  parts.push_back(std::move(bytes));
  parts.push_back(std::move(lengths));
  return Value::Alternative{std::string(kind == Kind::text ? kPackedTextLabel : kPackedBytesLabel),
                            std::make_unique<Value>(std::move(parts))};
}

Result<PackedStrings> PackedStrings::in(const Value& value) {
  if (const auto one = bytes_of_string(value)) return PackedStrings{.strings = {*one}};
  const auto* parts = without_labels(value).get_if<Value::List>();
  if (parts == nullptr || parts->size() != 2) return damaged_strings();
  const TensorBase* const bytes = host_tensor_in(parts->front(), DType::u8);
  const TensorBase* const lengths = host_tensor_in(parts->back(), DType::i64);
  if (bytes == nullptr || lengths == nullptr || lengths->numel() == 0) return damaged_strings();

  PackedStrings packed{.shape = lengths->shape()};
  packed.strings.reserve(lengths->numel());
  auto rest = bytes_in(*bytes);
  const auto* const first = reinterpret_cast<const std::uint64_t*>(bytes_in(*lengths).data());
  for (const std::uint64_t length : std::span(first, lengths->numel())) {
    if (length > rest.size()) return damaged_strings();
    packed.strings.push_back(rest.first(length));
    rest = rest.subspan(length);
  }
  return packed;
}

Result<void> unpack_strings(Value& records) {
  if (const auto kind = kind_of_string(records)) {
    const auto packed = BATON_TRY(PackedStrings::in(records));
    const auto* next = packed.strings.data();
    records = nested_strings(*kind, packed.shape, next);
    return {};
  }
  for (std::size_t index = 0; index < nesting::part_count(records); ++index) {
    BATON_TRY(unpack_strings(nesting::part_of(records, index)));
  }
  return {};
}

}  // namespace baton::detail::replay
