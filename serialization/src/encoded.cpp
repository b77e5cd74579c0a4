#include "baton/detail/encoded.hpp"

#include <cstring>
#include <utility>

#include "serialization/src/wire_access.hpp"

namespace baton::detail {
namespace {

bool has_contents(const Cell& cell) {
  if (cell.kind == WireKind::text || cell.kind == WireKind::bytes) return cell.size > kWordBytes;
  return cell.kind >= WireKind::list && cell.kind <= WireKind::tensor;
}

}  // namespace

Encoded::Encoded() { std::memset(payload_.extend(sizeof(Cell)), 0, sizeof(Cell)); }

Encoded::Encoded(OutTable&& written) : payload_(std::move(written.payload)), depth_(written.depth) {
  table_.storages.reserve(written.storages.size());
  for (const auto& [storage, shared] : written.storages) {
    table_.storages.emplace_back(*storage);
    shared_.push_back(shared);
  }
  table_.references = std::move(written.references);
  table_.from_another_host = written.from_another_host;
}

void Codec<Encoded>::write(const Writer& writer, const Encoded& encoded) {
  OutTable& out = writer.table();
  const InTable& own = encoded.table_;
  const auto depth = static_cast<std::uint32_t>(WireAccess::depth(writer) + encoded.depth_);
  const bool keeps_indices = (own.storages.empty() || out.storages.empty()) &&
                             (own.references.empty() || out.references.empty());
  if (!keeps_indices || depth > kMaxNesting) {
    InTable table{own.storages, own.references, own.from_another_host};
    return writer.copy(Reader(encoded.payload_.bytes(), table));
  }

  Cell root = *reinterpret_cast<const Cell*>(encoded.payload_.data());
  if (has_contents(root)) {
    // The root's contents need not be the first: those of an abandoned value may precede them.
    const auto rest = encoded.payload_.bytes().subspan(sizeof(Cell));
    const auto skipped = root.distance() - sizeof(Cell);
    std::byte* const copy = add_contents(writer, root, rest.size(), root.extra());
    if (copy == nullptr) return;
    std::memcpy(copy, rest.data(), rest.size());
    WireAccess::cell(writer).word += skipped;
  } else {
    WireAccess::cell(writer) = root;
  }
  for (std::size_t index = 0; index < own.storages.size(); ++index) {
    out.storages.push_back({own.storages[index].get(), encoded.shared_[index]});
  }
  if (!own.references.empty()) out.references = own.references;
  out.from_another_host |= own.from_another_host;
  out.depth = std::max(out.depth, depth);
}

Result<Encoded> Codec<Encoded>::read(const Reader& reader) {
  Cell root = WireAccess::cell(reader);
  if (!has_contents(root) || !WireAccess::ends_message(reader)) {
    OutTable copy;
    Writer(copy).copy(reader);
    if (copy.error) return *std::move(copy.error);
    return Encoded(std::move(copy));
  }
  // It is nearly all that is left of the message, so that is taken whole, for its reader to check.
  const std::byte* const contents = find_contents(reader, 0);
  if (contents == nullptr) return missing_contents(reader);
  const InTable& table = WireAccess::table(reader);
  const auto size = static_cast<std::size_t>(table.end - contents);
  root.word = sizeof(Cell) | (std::uint64_t{root.extra()} << 32);
  Encoded encoded;
  std::memcpy(encoded.payload_.data(), &root, sizeof(Cell));
  std::memcpy(encoded.payload_.extend(size), contents, size);
  encoded.table_.storages.append(table.storages);
  encoded.table_.references = table.references;
  encoded.table_.from_another_host = table.from_another_host;
  encoded.depth_ = kMaxNesting + 1;
  return encoded;
}

}  // namespace baton::detail
