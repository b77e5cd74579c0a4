// Frames are written by hand, and have to be what Cap'n Proto's generated code reads.

#include "serialization/src/frame.hpp"

#include "tests/serialization/encoded.hpp"

namespace baton::test {
namespace {

using detail::InFrame;
using detail::OutFrame;

kj::Array<capnp::word> words_of(OutFrame& frame) {
  auto words = kj::heapArray<capnp::word>(frame.size() / sizeof(capnp::word));
  frame.copy_to(reinterpret_cast<std::byte*>(words.begin()));
  return words;
}

std::span<const std::byte> bytes_in(const kj::Array<capnp::word>& words) {
  return std::as_bytes(std::span(words.begin(), words.size()));
}

void fill(OutFrame& frame, std::uint32_t loans) {
  frame.header = {.type = 0x1122'3344'5566'7788,
                  .request = 0x2233'4455'6677'8899,
                  .flow = 0x3344'5566,
                  .receipt = 0x4455'6677,
                  .sender = 0x5566'7788,
                  .kind = schema::Frame::Kind::MESSAGE,
                  .is_counted = 1};
  for (std::uint32_t index = 0; index < loans; ++index) {
    frame.loans.push_back({.account = 7, .offset = 64, .size = 9, .block = index, .is_sole = 1});
  }
  frame.payload().text("more than a cell holds");
}

class FrameWithLoans : public ::testing::TestWithParam<std::uint32_t> {};

TEST_P(FrameWithLoans, IsReadByTheGeneratedReader) {
  OutFrame frame;
  fill(frame, GetParam());
  frame.table().from_another_host = GetParam() == 1;
  const auto words = words_of(frame);

  capnp::FlatArrayMessageReader message(words);
  EXPECT_EQ(message.getEnd(), words.end());
  const auto read = message.getRoot<schema::Frame>();
  EXPECT_EQ(read.getType(), frame.header.type);
  EXPECT_EQ(read.getRequest(), frame.header.request);
  EXPECT_EQ(read.getFlow(), frame.header.flow);
  EXPECT_EQ(read.getReceipt(), frame.header.receipt);
  EXPECT_EQ(read.getSender(), frame.header.sender);
  EXPECT_EQ(read.getKind(), schema::Frame::Kind::MESSAGE);
  EXPECT_EQ(read.getCounted(), 1);
  EXPECT_EQ(read.getFromAnotherHost() != 0, GetParam() == 1);
  ASSERT_EQ(read.getLoans().size(), GetParam());
  for (std::uint32_t index = 0; const auto loan : read.getLoans()) {
    EXPECT_EQ(std::tuple(loan.getAccount(), loan.getOffset(), loan.getSize(), loan.getSole()),
              std::tuple(7U, 64U, 9U, 1U));
    EXPECT_EQ(loan.getBlock(), index++);
  }
  const auto payload = read.getPayload();
  detail::InTable table;
  const detail::Reader reader(std::as_bytes(std::span(payload.begin(), payload.size())), table);
  EXPECT_EQ(reader.text().unwrap(), "more than a cell holds");
}

INSTANTIATE_TEST_SUITE_P(Counts, FrameWithLoans, ::testing::Values(0, 1, 1000));

TEST(Frame, DetailsFollowAsASecondMessage) {
  OutFrame frame;
  fill(frame, 2);
  const std::string line(5000, 'x');  // It takes a second segment.
  frame.details().initLog().setText(line);
  const auto words = words_of(frame);

  const capnp::FlatArrayMessageReader first(words);
  capnp::FlatArrayMessageReader second(kj::arrayPtr(first.getEnd(), words.end()));
  EXPECT_EQ(second.getEnd(), words.end());
  EXPECT_EQ(detail::to_view(second.getRoot<schema::Details>().getLog().getText()), line);

  InFrame in;
  in.load(bytes_in(words)).unwrap();
  EXPECT_EQ(detail::to_view(in.details().getLog().getText()), line);
  EXPECT_EQ(in.loans().size(), 2);
}

TEST(Frame, WithoutAPayloadHoldsNone) {
  OutFrame frame;
  InFrame in;
  in.load(bytes_in(words_of(frame))).unwrap();
  EXPECT_EQ(in.payload().kind(), detail::WireKind::none);
  EXPECT_FALSE(in.has_details());
}

TEST(Frame, IsRefusedIfItIsCutShortOrAnyPointerDiffers) {
  OutFrame frame;
  fill(frame, 1);
  auto words = words_of(frame);
  const auto is_taken = [](std::span<const std::byte> bytes) {
    return InFrame().load(bytes).is_ok();
  };
  ASSERT_TRUE(is_taken(bytes_in(words)));
  for (std::size_t size = 0; size < frame.size(); ++size) {
    EXPECT_FALSE(is_taken(bytes_in(words).first(size))) << size;
  }
  for (const std::size_t word : {0, 1, 6, 7, 8}) {
    for (std::size_t bit = 64 * word; bit < 64 * (word + 1); ++bit) {
      words.asBytes()[bit / 8] ^= static_cast<capnp::byte>(1U << (bit % 8));
      EXPECT_FALSE(is_taken(bytes_in(words))) << bit;
      words.asBytes()[bit / 8] ^= static_cast<capnp::byte>(1U << (bit % 8));
    }
  }
}

}  // namespace
}  // namespace baton::test
