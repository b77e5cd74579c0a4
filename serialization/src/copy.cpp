// Copies an encoded value without knowing its type. It checks the value, and gives its storages
// and refs their indices in the new message.

#include <algorithm>
#include <utility>

#include "baton/detail/codec.hpp"
#include "serialization/src/compact_forms.hpp"
#include "serialization/src/wire_access.hpp"

namespace baton::detail {
namespace {

Result<void> copy_value(const Writer& writer, const Reader& source);

Result<void> copy_items(Slots slots, const Items& items) {
  for (std::size_t i = 0; slots && i < items.size(); ++i) BATON_TRY(copy_value(slots[i], items[i]));
  return {};
}

Result<void> copy_numbers(const Writer& writer, const Reader& source) {
  const auto numbers = BATON_TRY(source.packed());
  if (!is_packed_list(source)) {
    writer.packed(numbers);
    return {};
  }
  const auto count = numbers.bytes.size() / size_of(numbers.type);
  const auto room = write_packed_list(writer, numbers.type, count);
  std::copy_n(numbers.bytes.begin(), room.size(), room.begin());
  return {};
}

Result<void> copy_container(const Writer& writer, const Reader& source) {
  if (source.kind() == WireKind::list) {
    const auto items = BATON_TRY(source.list());
    return copy_items(writer.list(items.size()), items);
  }
  if (source.kind() == WireKind::map) {
    const auto items = BATON_TRY(source.map());
    return copy_items(writer.map(items.size() / 2), items);
  }
  const auto items = BATON_TRY(source.record());
  return copy_items(writer.record(items.names(), items.size()), items);
}

Result<void> copy_value(const Writer& writer, const Reader& source) {
  switch (source.kind()) {
    case WireKind::none:
      break;
    case WireKind::boolean:
    case WireKind::integer:
    case WireKind::unsigned_integer:
    case WireKind::real:
      WireAccess::cell(writer) = {.kind = source.kind(), .word = WireAccess::cell(source).word};
      break;
    case WireKind::text:
      writer.text(BATON_TRY(source.text()));
      break;
    case WireKind::bytes:
      writer.bytes(BATON_TRY(source.bytes()));
      break;
    case WireKind::numbers:
      return copy_numbers(writer, source);
    case WireKind::reference:
      writer.reference(BATON_TRY(source.reference()));
      break;
    case WireKind::list:
    case WireKind::map:
    case WireKind::record:
      return copy_container(writer, source);
    case WireKind::alternative: {
      const auto choice = BATON_TRY(source.alternative());
      if (const auto inner = writer.alternative(choice.name)) {
        return copy_value(*inner, choice.value);
      }
      break;
    }
    case WireKind::tensor:
      return copy_tensor(writer, source);
    case WireKind::unknown:
      return source.mismatch("a value that this version knows");
  }
  return {};
}

}  // namespace

void Writer::copy(const Reader& source) const {
  table().from_another_host |= WireAccess::table(source).from_another_host;
  try {
    if (auto copied = copy_value(*this, source); copied.is_err()) fail(std::move(copied).error());
  } catch (...) {
    fail(decoding_error());
  }
}

}  // namespace baton::detail
