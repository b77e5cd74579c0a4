#include "baton/detail/writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "baton/detail/text.hpp"
#include "serialization/src/wire_access.hpp"

namespace baton::detail {
namespace {

[[gnu::cold]] void fail_as_too_deep(const Writer& writer) {
  writer.fail({ErrorKind::invalid_argument,
               fmt::format("the message nests more than {} levels deep: flatten it", kMaxNesting)});
}

/// Two loads that may overlap, which cost less than a call of `memcpy`.
template <class End>
std::uint64_t join_ends(std::span<const std::byte> bytes) {
  const std::size_t between = bytes.size() - sizeof(End);
  End first = 0;
  End last = 0;
  std::memcpy(&first, bytes.data(), sizeof(End));
  std::memcpy(&last, bytes.data() + between, sizeof(End));
  return first | (std::uint64_t{last} << (8 * between));
}

/// `bytes`, which are no more than a word, and then zeros.
std::uint64_t as_word(std::span<const std::byte> bytes) {
  if (bytes.size() >= sizeof(std::uint32_t)) return join_ends<std::uint32_t>(bytes);
  if (bytes.size() >= sizeof(std::uint16_t)) return join_ends<std::uint16_t>(bytes);
  return bytes.empty() ? 0 : std::to_integer<std::uint64_t>(bytes[0]);
}

}  // namespace

Attachment::~Attachment() = default;

[[gnu::noinline]] void fail_as_too_large(OutTable& table) {
  if (table.error) return;
  table.error.emplace(ErrorKind::invalid_argument,
                      fmt::format("the message is larger than {}: put bulk data in a tensor, whose "
                                  "bytes do not count",
                                  format_bytes(kMaxMessageBytes)));
}

void Writer::text(std::string_view value) const {
  string(WireKind::text, std::as_bytes(std::span(value)));
}

void Writer::bytes(std::span<const std::byte> value) const { string(WireKind::bytes, value); }

void Writer::string(WireKind kind, std::span<const std::byte> value) const {
  const Cell made{.kind = kind, .size = static_cast<std::uint32_t>(value.size())};
  if (value.size() <= kWordBytes) {
    cell() = {.kind = kind, .size = made.size, .word = as_word(value)};
  } else if (std::byte* const contents = add_contents(*this, made, value.size())) {
    std::memcpy(contents, value.data(), value.size());
  }
}

void Writer::reference(std::shared_ptr<Attachment> attachment) const {
  auto& references = table_->references;
  if (table_->error) return;
  if (references.size() >= kMaxReferences) {
    fail({ErrorKind::invalid_argument,
          fmt::format("the message holds more than {} refs and channel ends: split it",
                      kMaxReferences)});
    return;
  }
  cell() = {.kind = WireKind::reference, .size = static_cast<std::uint32_t>(references.size())};
  references.push_back(std::move(attachment));
}

std::span<std::byte> Writer::numbers(Number type, std::size_t count) const {
  const std::size_t bytes = std::min(count, kMaxMessageBytes) * size_of(type);
  const Cell made{.kind = WireKind::numbers,
                  .type = static_cast<std::uint8_t>(type),
                  .size = static_cast<std::uint32_t>(bytes)};
  std::byte* const contents = add_contents(*this, made, bytes);
  return {contents, contents != nullptr ? bytes : 0};
}

void Writer::packed(PackedNumbers numbers) const {
  const auto room = this->numbers(numbers.type, numbers.bytes.size() / size_of(numbers.type));
  if (!room.empty()) std::memcpy(room.data(), numbers.bytes.data(), room.size());
}

Slots Writer::open(WireKind kind, std::size_t count, std::string_view names) const {
  Slots slots;
  if (table_->error) return slots;
  if (depth_ >= kMaxNesting) [[unlikely]] {
    fail_as_too_deep(*this);
    return slots;
  }
  const std::size_t cells = std::min(count, kMaxMessageBytes) * sizeof(Cell);
  std::byte* const contents =
      add_contents(*this, {.kind = kind, .size = static_cast<std::uint32_t>(count)},
                   cells + names.size(), static_cast<std::uint32_t>(names.size()));
  if (contents == nullptr) return slots;
  std::memset(contents, 0, cells);
  if (!names.empty()) std::memcpy(contents + cells, names.data(), names.size());
  slots.table_ = table_;
  slots.first_ = static_cast<std::uint32_t>(contents - table_->payload.data());
  slots.depth_ = depth_ + 1;
  table_->depth = std::max(table_->depth, slots.depth_);
  return slots;
}

Slots Writer::list(std::size_t count) const { return open(WireKind::list, count, {}); }

Slots Writer::map(std::size_t count) const {
  return open(WireKind::map, 2 * std::min(count, kMaxMessageBytes), {});
}

Slots Writer::record(std::string_view names, std::size_t count) const {
  return open(WireKind::record, count, names);
}

std::optional<Writer> Writer::alternative(std::string_view name) const {
  const Slots slots = open(WireKind::alternative, 1, name);
  return slots ? std::optional(slots[0]) : std::nullopt;
}

void Writer::fail(Error error) const {
  if (!table_->error) table_->error = std::move(error);
}

}  // namespace baton::detail
