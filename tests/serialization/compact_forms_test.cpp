// The compact forms, which every typed read takes for the plain value.

#include "serialization/src/compact_forms.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "baton/detail/encoded.hpp"
#include "baton/value.hpp"
#include "tests/serialization/encoded.hpp"

namespace baton::test {
namespace {

using detail::Rights;
using detail::Writer;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

const auto kWriteThree = [](const Writer& writer) {
  constexpr std::array<std::int16_t, 3> kNumbers = {1, -2, 300};
  const auto room = write_packed_list(writer, detail::Number::i16, kNumbers.size());
  std::memcpy(room.data(), kNumbers.data(), room.size());
};

const auto kWriteMatrix = [](const Writer& writer) {
  constexpr std::array<float, 6> kElements = {0, 1, 2, 3, 4, 5};
  write_inline_tensor(writer, {DType::f32, {2, 3}, std::as_bytes(std::span(kElements))},
                      Rights::unique);
};

Tensor letters(std::int64_t count) {
  auto tensor = TensorMut::on_heap<std::uint8_t>({count}).unwrap();
  std::ranges::fill(tensor.span<std::uint8_t>().unwrap(), 'a');
  return std::move(tensor).freeze();
}

Encoded in_tensor(std::string_view label, const Tensor& tensor) {
  return Encoded([&](Writer writer) {
    detail::Codec<Tensor>::write(writer.alternative(label).value(), tensor);
  });
}

Encoded passed_on(Encoded& source) {
  return Encoded([&](Writer writer) { writer.copy(source.reader()); });
}

TEST(CompactForms, PackedListIsReadAsAnyListIs) {
  Encoded written(kWriteThree);
  Encoded list = passed_on(written);
  EXPECT_THAT(list.as<std::vector<double>>().unwrap(), ElementsAre(1, -2, 300));
  EXPECT_EQ((list.as<std::tuple<int, int, float>>().unwrap()), std::tuple(1, -2, 300.0F));
  EXPECT_EQ(*list.as<Value>().unwrap()[2].get_if<std::int64_t>(), 300);
  EXPECT_THAT(failure(list.as<std::vector<std::int8_t>>()), HasSubstr("[2]: 300 is out of range"));
  EXPECT_THAT(failure(list.as<std::pair<int, int>>()), HasSubstr("length of 2, found 3"));
  EXPECT_THAT(failure(list.as<std::string>()), HasSubstr("found a list"));
}

TEST(CompactForms, EachReadOfAnInlineTensorGivesItsOwn) {
  Encoded written(kWriteMatrix);
  Encoded matrix = passed_on(written);
  EXPECT_TRUE(matrix.in.storages.empty());
  auto first = matrix.as<TensorMut>().unwrap();
  first.span<float>().unwrap()[0] = 9;
  const auto second = matrix.as<Tensor>().unwrap();
  EXPECT_THAT(second.shape(), ElementsAre(2, 3));
  EXPECT_THAT(second.span<float>().unwrap(), ElementsAre(0, 1, 2, 3, 4, 5));
}

TEST(CompactForms, InlineTensorMustHaveWhatItDescribes) {
  const auto damaged = [](auto damage) {
    Encoded matrix(kWriteMatrix);
    damage(matrix.cell(0));
    return failure(matrix.as<Value>());
  };
  EXPECT_THAT(damaged([](detail::Cell& cell) { cell.size = 20; }), StartsWith("malformed"));
  EXPECT_THAT(damaged([](detail::Cell& cell) { cell.size = 4000; }), StartsWith("malformed"));
  EXPECT_THAT(damaged([](detail::Cell& cell) { cell.type = 99; }), StartsWith("malformed"));
  EXPECT_THAT(damaged([](detail::Cell& cell) { cell.rights = Rights::shared; }),
              StartsWith("malformed"));
}

TEST(CompactForms, TextAndBytesInATensorAreNoTensor) {
  const Tensor tensor = letters(3);
  Encoded text = in_tensor(detail::kTextLabel, tensor);
  EXPECT_EQ(text.as<std::string>().unwrap(), "aaa");
  EXPECT_EQ(*text.as<Value>().unwrap().get_if<std::string>(), "aaa");
  EXPECT_THAT(failure(text.as<Tensor>()), HasSubstr("expected a tensor, found text"));

  Encoded bytes = in_tensor(detail::kBytesLabel, tensor);
  EXPECT_EQ(bytes.as<Value::Bytes>().unwrap(), Value::Bytes(3, std::byte{'a'}));
  EXPECT_NE(bytes.as<Value>().unwrap().get_if<Value::Bytes>(), nullptr);
  EXPECT_THAT(failure(bytes.as<std::string>()), HasSubstr("expected text, found bytes"));
}

TEST(CompactForms, OneStorageCannotStandForEndlessText) {
  const Tensor tensor = letters(1 << 20);
  Encoded text = in_tensor(detail::kTextLabel, tensor);
  std::size_t reads = 0;
  while (reads < 1000 && text.reader().text().is_ok()) ++reads;
  EXPECT_EQ(reads, 256);
}

TEST(CompactForms, WhatIsTakenUncheckedIsCheckedWhenItIsPassedOn) {
  Encoded damaged = encode(std::vector<std::string>{"more than a word"});
  damaged.cell(1).size = 1 << 20;
  const auto taken = damaged.as<detail::Encoded>().unwrap();
  EXPECT_THAT(failure(encode(taken).out.error), StartsWith("malformed"));
}

}  // namespace
}  // namespace baton::test
