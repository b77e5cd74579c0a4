#include "transport/src/memory/page_set.hpp"

#include <bit>

namespace baton::detail {

void PageSet::insert(ByteRange range) {
  words_.resize(std::max(words_.size(), words_below(range.end)));
  for_each_word(range, [&](auto index, Word bits) { set_word(index, words_[index] | bits); });
}

void PageSet::erase(ByteRange range) noexcept {
  for_each_word(range, [&](auto index, Word bits) {
    if (index < words_.size()) set_word(index, words_[index] & ~bits);
  });
}

void PageSet::insert(std::span<const Word> bitmap) {
  words_.resize(std::max(words_.size(), bitmap.size()));
  for (std::size_t index = 0; index < bitmap.size(); ++index) {
    set_word(index, words_[index] | bitmap[index]);
  }
}

void PageSet::set_word(std::uint64_t index, Word bits) noexcept {
  if (words_[index] == bits) return;
  bytes_ -= static_cast<std::uint64_t>(std::popcount(words_[index])) * page_size();
  bytes_ += static_cast<std::uint64_t>(std::popcount(bits)) * page_size();
  words_[index] = bits;
}

ByteRange PageSet::run(ByteRange within, bool member) const noexcept {
  const auto end = within.end / page_size();
  const auto first = find(page_ceil(within.begin) / page_size(), end, member);
  return {first * page_size(), find(first, end, !member) * page_size()};
}

/// The first page from `page` on that is, or is not, a `member`. Otherwise `end`.
std::uint64_t PageSet::find(std::uint64_t page, std::uint64_t end, bool member) const noexcept {
  while (page < end) {
    const auto index = page / kPagesPerWord;
    if (index >= words_.size()) return member ? end : page;
    const Word bits = (member ? words_[index] : ~words_[index]) >> (page % kPagesPerWord);
    if (bits != 0) return std::min(end, page + static_cast<std::uint64_t>(std::countr_zero(bits)));
    page = (index + 1) * kPagesPerWord;
  }
  return end;
}

}  // namespace baton::detail
