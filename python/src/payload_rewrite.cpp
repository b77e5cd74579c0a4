#include "python/src/payload_rewrite.hpp"

#include "python/src/payload_forms.hpp"
#include "serialization/src/wire_access.hpp"

namespace baton::python {
namespace {

using detail::Encoded;
using detail::Reader;
using detail::WireAccess;
using detail::WireKind;
using detail::Writer;

/// Copies a value part by part. A subclass changes some of its variants or tensors.
class Rewriter {
 public:
  virtual ~Rewriter() = default;

  Result<Encoded> rewrite(Encoded& payload) {
    detail::OutTable table;
    table.from_another_host = payload.table().from_another_host;
    BATON_TRY(copy(Writer(table), payload.reader()));
    if (table.error) return *std::move(table.error);
    return Encoded(std::move(table));
  }

 protected:
  virtual Result<void> copy_variant(const Writer& writer, std::string_view name,
                                    const Reader& held) {
    const auto place = writer.alternative(name);
    return place ? copy(*place, held) : Result<void>();
  }
  virtual void copy_array(const Writer& writer, const Reader& tensor) { writer.copy(tensor); }

 private:
  Result<void> copy(const Writer& writer, const Reader& value) {
    if (value.kind() == WireKind::alternative) {
      const auto choice = BATON_TRY(value.alternative());
      return copy_variant(writer, choice.name, choice.value);
    }
    if (value.kind() == WireKind::list) {
      const auto items = BATON_TRY(value.list());
      return copy_each(writer.list(items.size()), items);
    }
    if (value.kind() == WireKind::map) {
      const auto items = BATON_TRY(value.map());
      return copy_each(writer.map(items.size() / 2), items);
    }
    if (value.kind() == WireKind::record) {
      const auto items = BATON_TRY(value.record());
      return copy_each(writer.record(items.names(), items.size()), items);
    }
    value.kind() == WireKind::tensor ? copy_array(writer, value) : writer.copy(value);
    return {};
  }

  Result<void> copy_each(const detail::Slots& slots, const detail::Items& items) {
    for (std::size_t i = 0; slots && i < items.size(); ++i) BATON_TRY(copy(slots[i], items[i]));
    return {};
  }
};

class ArrayFreezer final : public Rewriter {
  Result<void> copy_variant(const Writer& writer, std::string_view name,
                            const Reader& held) override {
    if (auto tag = ArrayTag::parse(name); tag && held.kind() == WireKind::tensor) {
      freeze(writer, held, *std::move(tag));
      return {};
    }
    const bool was_in_table = std::exchange(is_in_table_, is_in_table_ || name == kTableTag);
    auto copied = Rewriter::copy_variant(writer, name, held);
    is_in_table_ = was_in_table;
    return copied;
  }

  void copy_array(const Writer& writer, const Reader& tensor) override {
    freeze(writer, tensor, {});
  }

  void freeze(const Writer& writer, const Reader& tensor, ArrayTag tag) const {
    // The snapshot of what PyTorch shares is meant to be shared.
    const bool freezes = detail::rights_of(tensor) == Rights::unique && tag.shared_file.empty();
    // A table's blocks can have no tag, and so stay frozen for their readers.
    if (freezes && !is_in_table_) tag.is_copied = tag.is_copied_on_write = true;
    const auto place = tag.is_plain() ? writer : writer.alternative(tag.name());
    if (!place) return;
    place->copy(tensor);
    if (freezes) WireAccess::cell(*place).rights = Rights::frozen;
  }

  bool is_in_table_ = false;
};

class PlaceFiller final : public Rewriter {
 public:
  explicit PlaceFiller(std::span<Encoded> replies) noexcept : replies_(replies) {}

 private:
  Result<void> copy_variant(const Writer& writer, std::string_view name,
                            const Reader& held) override {
    const std::uint64_t number = WireAccess::cell(held).word;
    if (name != kPlaceTag || number >= replies_.size()) {
      return Rewriter::copy_variant(writer, name, held);
    }
    const auto place = WireAccess::depth(writer) == 0 ? writer : writer.alternative(kReplyTag);
    if (place) place->copy(replies_[number].reader());
    return {};
  }

  std::span<Encoded> replies_;
};

}  // namespace

Result<Encoded> for_many_readers(Encoded& payload) { return ArrayFreezer().rewrite(payload); }

Result<Encoded> fill_places(Encoded& payload, std::span<Encoded> replies) {
  return PlaceFiller(replies).rewrite(payload);
}

}  // namespace baton::python
