#include "baton/detail/enum_codec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "baton/detail/text.hpp"

namespace baton::detail {

Enumerators::Enumerators(std::string_view type, std::span<const std::uint64_t> numbers,
                         const char* spelled)
    : type_(without_scopes(type)) {
  SpelledValues values(spelled);
  for (const std::uint64_t number : numbers) {
    const std::string_view name = values.next();
    if (name.empty()) continue;
    by_number_.push_back({number, std::string(kEnumLabel).append(name)});
    if (std::has_single_bit(number)) named_bits_ |= number;
  }
  by_name_ = by_number_;
  std::ranges::sort(by_number_, {}, &Enumerator::number);
  std::ranges::sort(by_name_, {}, &Enumerator::name);
}

const Enumerators::Enumerator* Enumerators::find(std::uint64_t number) const noexcept {
  const auto found = std::ranges::lower_bound(by_number_, number, {}, &Enumerator::number);
  return found != by_number_.end() && found->number == number ? &*found : nullptr;
}

const Enumerators::Enumerator* Enumerators::find(std::string_view name) const noexcept {
  const auto found = std::ranges::lower_bound(by_name_, name, {}, &Enumerator::name);
  return found != by_name_.end() && found->name() == name ? &*found : nullptr;
}

std::optional<Writer> Enumerators::label(const Writer& writer, std::uint64_t number) const {
  if (const auto* named = find(number)) return writer.alternative(named->label);
  if (number == 0 || (number & ~named_bits_) != 0) return writer;
  std::string flags(kEnumLabel);
  for (std::uint64_t left = number; left != 0; left &= left - 1) {
    const std::uint64_t bit = std::uint64_t{1} << std::countr_zero(left);
    flags.append(left == number ? "" : "|").append(find(bit)->name());
  }
  return writer.alternative(flags);
}

Result<std::optional<std::uint64_t>> Enumerators::read(const Reader& reader) const {
  if (reader.kind() != WireKind::alternative || by_name_.empty()) return std::nullopt;
  std::string_view names = BATON_TRY(reader.alternative()).name;
  if (!names.starts_with(kEnumLabel)) return std::nullopt;
  names.remove_prefix(kEnumLabel.size());

  const bool are_flags = names.find('|') != std::string_view::npos;
  std::uint64_t number = 0;
  do {
    const std::string_view name = take_word(names, '|');
    const Enumerator* named = find(name);
    if (named == nullptr || (are_flags && !std::has_single_bit(named->number))) {
      return reader.error(ErrorKind::type_mismatch,
                          fmt::format("{} has no {} {}: build both programs with the same enum",
                                      type_, are_flags ? "flag" : "enumerator", in_quotes(name)));
    }
    number |= named->number;
  } while (!names.empty());
  return std::optional(number);
}

}  // namespace baton::detail
