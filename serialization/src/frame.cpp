#include "serialization/src/frame.hpp"

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

namespace baton::detail {
namespace {

constexpr std::uint64_t kHeaderWords = sizeof(FrameHeader) / kWordBytes;
constexpr std::uint64_t kLoanWords = sizeof(Loan) / kWordBytes;
static_assert(capnp::sizeInWords<schema::Frame>() == kHeaderWords + 2);
static_assert(capnp::sizeInWords<schema::Loan>() == kLoanWords);
static_assert(std::has_unique_object_representations_v<FrameHeader>);
static_assert(std::has_unique_object_representations_v<Loan>);

/// How every frame begins. The loans follow, and then the payload.
struct Prefix {
  std::uint64_t segment_table;
  std::uint64_t root_pointer;
  FrameHeader header;
  std::uint64_t loans_pointer;
  std::uint64_t payload_pointer;
  std::uint64_t loans_tag;
};

static_assert(sizeof(Prefix) == frame_size(0, 0));

// The words of Cap'n Proto's encoding. A pointer counts the words between itself and its target.

constexpr std::uint64_t one_segment(std::uint64_t bytes) {
  return ((bytes / kWordBytes) - 1) << 32;
}

constexpr std::uint64_t struct_pointer(std::uint64_t offset, std::uint64_t data_words,
                                       std::uint64_t pointers) {
  return (offset << 2) | (data_words << 32) | (pointers << 48);
}

constexpr std::uint64_t list_pointer(std::uint64_t offset, capnp::ElementSize element,
                                     std::uint64_t count) {
  return 1 | (offset << 2) | (static_cast<std::uint64_t>(element) << 32) | (count << 35);
}

constexpr std::uint64_t count_in(std::uint64_t list) { return list >> 35; }

constexpr std::uint64_t kRootPointer = struct_pointer(0, kHeaderWords, 2);

constexpr std::uint64_t loans_pointer(std::uint64_t loans) {
  return list_pointer(1, capnp::ElementSize::INLINE_COMPOSITE, loans * kLoanWords);
}

constexpr std::uint64_t payload_pointer(std::uint64_t loans, std::uint64_t bytes) {
  return list_pointer(1 + (loans * kLoanWords), capnp::ElementSize::BYTE, bytes);
}

constexpr std::uint64_t loans_tag(std::uint64_t loans) {
  return struct_pointer(loans, kLoanWords, 0);
}

constexpr Cell kNone{};

[[gnu::cold, gnu::noinline]] Error not_a_frame() {
  return malformed("the frame is damaged: its sizes disagree");
}

}  // namespace

struct OutFrame::Details {
  std::array<capnp::word, 64> scratch{};
  capnp::MallocMessageBuilder message{kj::arrayPtr(scratch.data(), scratch.size())};
  schema::Details::Builder root = message.initRoot<schema::Details>();
};

void OutFrame::Deleter::operator()(Details* details) const noexcept {
  std::default_delete<Details>()(details);
}

schema::Details::Builder& OutFrame::details() {
  if (!details_) details_.reset(std::make_unique<Details>().release());
  return details_->root;
}

std::size_t OutFrame::details_size() {
  return capnp::computeSerializedSizeInWords(details_->message) * kWordBytes;
}

[[gnu::noinline]] void OutFrame::copy_details_to(std::byte* out) {
  kj::ArrayOutputStream stream({reinterpret_cast<kj::byte*>(out), details_size()});
  capnp::writeMessage(stream, details_->message);
}

void OutFrame::copy_to(std::byte* out) {
  const auto payload = table_.payload.bytes();
  const std::size_t first_size = frame_size(loans.size(), payload.size());
  header.is_from_another_host = table_.from_another_host ? 1 : 0;
  const Prefix prefix{one_segment(first_size),
                      kRootPointer,
                      header,
                      loans_pointer(loans.size()),
                      payload_pointer(loans.size(), payload.size()),
                      loans_tag(loans.size())};
  std::memcpy(out, &prefix, sizeof(prefix));
  for (std::byte* next = out + sizeof(prefix); const Loan& loan : loans) {
    std::memcpy(std::exchange(next, next + sizeof(loan)), &loan, sizeof(loan));
  }
  std::memcpy(out + first_size - payload.size(), payload.data(), payload.size());
  if (details_) [[unlikely]] {
    copy_details_to(out + first_size);
  }
}

struct InFrame::Details {
  explicit Details(kj::ArrayPtr<const capnp::word> words)
      : message(words, reader_options(words.size())) {}

  capnp::FlatArrayMessageReader message;
  schema::Details::Reader root = message.getRoot<schema::Details>();
};

void InFrame::Deleter::operator()(Details* details) const noexcept {
  std::default_delete<Details>()(details);
}

[[gnu::flatten]] Result<void> InFrame::load(std::span<const std::byte> bytes) {
  const std::size_t size = bytes.size() & ~(kWordBytes - 1);
  if (size < sizeof(Prefix)) return not_a_frame();
  bytes_.clear();
  std::byte* const copy = bytes_.extend(size);
  std::memcpy(copy, bytes.data(), size);

  const auto& prefix = *reinterpret_cast<const Prefix*>(copy);
  const auto loans = count_in(prefix.loans_pointer) / kLoanWords;
  const auto payload = count_in(prefix.payload_pointer) & ~(kWordBytes - 1);
  const auto first_size = frame_size(loans, payload);
  if (first_size > size || payload == kWordBytes ||
      prefix.segment_table != one_segment(first_size) || prefix.root_pointer != kRootPointer ||
      prefix.loans_pointer != loans_pointer(loans) || prefix.loans_tag != loans_tag(loans) ||
      prefix.payload_pointer != payload_pointer(loans, payload)) [[unlikely]] {
    return not_a_frame();
  }
  header_ = &prefix.header;
  loans_ = {reinterpret_cast<const Loan*>(copy + sizeof(Prefix)), loans};
  arrived_.bytes = payload != 0 ? std::span<const std::byte>(copy + first_size - payload, payload)
                                : std::as_bytes(std::span(&kNone, 1));
  arrived_.table.from_another_host = prefix.header.is_from_another_host != 0;
  if (first_size == size) [[likely]] {
    return {};
  }
  return load_details(bytes_.bytes().subspan(first_size));
}

[[gnu::noinline]] Result<void> InFrame::load_details(std::span<const std::byte> bytes) {
  return guarded([&]() -> Result<void> {
    const auto* const words = reinterpret_cast<const capnp::word*>(bytes.data());
    details_.reset(
        std::make_unique<Details>(kj::arrayPtr(words, bytes.size() / kWordBytes)).release());
    return {};
  });
}

schema::Details::Reader InFrame::details() const {
  return details_ ? details_->root : schema::Details::Reader();
}

}  // namespace baton::detail
