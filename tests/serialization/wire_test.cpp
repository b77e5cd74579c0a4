// Tensors on the wire, the limits of a message, and frames that no writer would make.

#include <algorithm>

#include "baton/detail/encoded.hpp"
#include "baton/value.hpp"
#include "tests/serialization/encoded.hpp"

namespace baton::test {
namespace {

using detail::kMaxMessageBytes;
using detail::kMaxNesting;
using detail::Rights;
using detail::WireKind;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

TensorMut floats(Shape shape) { return TensorMut::on_heap<float>(shape).unwrap(); }

void expect_same_view(const Tensor& received, const Tensor& sent) {
  EXPECT_EQ(received.data(), sent.data());
  EXPECT_EQ(received.dtype(), sent.dtype());
  EXPECT_EQ(received.shape(), sent.shape());
  EXPECT_EQ(received.strides(), sent.strides());
}

/// `f32[4]` in storage 0, unless it says otherwise.
struct ForgedTensor {
  DType dtype = DType::f32;
  Rights rights = Rights::frozen;
  std::uint32_t storage = 0;
  std::vector<std::int64_t> shape = {4};
  std::vector<std::int64_t> strides_and_offset = {};  // NOLINT(readability-redundant-member-init)
};

/// With a table of one storage, which fits `f32[4]`.
Encoded forged_tensor(const ForgedTensor& tensor) {
  auto dims = tensor.shape;
  dims.insert(dims.end(), tensor.strides_and_offset.begin(), tensor.strides_and_offset.end());
  auto encoded = Encoded::forged({.kind = WireKind::tensor,
                                  .type = static_cast<std::uint8_t>(tensor.dtype),
                                  .rights = tensor.rights,
                                  .rank = static_cast<std::uint8_t>(tensor.shape.size()),
                                  .size = tensor.storage},
                                 dims, tensor.strides_and_offset.empty() ? 0 : 1);
  encoded.in.storages.push_back(detail::TensorAccess::storage(floats({4})));
  return encoded;
}

Value nested(std::size_t depth) {
  Value value;
  for (; depth > 0; --depth) {
    Value::List list;
    list.push_back(std::move(value));
    value = std::move(list);
  }
  return value;
}

TEST(TensorWire, EveryDTypeArrivesBitForBit) {
  for (auto dtype = DType::boolean; detail::is_valid(dtype);
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    auto sent = TensorMut::on_heap(dtype, {16, 16}).unwrap();
    const auto bytes = sent.bytes().unwrap();
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(~i);
    const std::vector expected(bytes.begin(), bytes.end());

    const auto received = round_trip(std::move(sent));
    EXPECT_EQ(received.dtype(), dtype);
    EXPECT_EQ(received.data(), bytes.data());
    EXPECT_TRUE(std::ranges::equal(received.bytes().unwrap(), expected));
  }
}

TEST(TensorWire, ViewsOfOneStorageStayOneStorage) {
  const auto whole = floats({4, 6}).freeze();
  const std::vector<Tensor> sent = {whole,
                                    *whole.select(0, 2),
                                    *whole.transpose(0, 1),
                                    *whole.slice(1, 1, 6, 2),
                                    *whole.expand({3, 4, 6}),
                                    *whole.reshape({1, 2, 1, 2, 1, 2, 3}),
                                    *whole.select(0, 1)->select(0, 1)};
  auto encoded = encode(sent);
  EXPECT_EQ(encoded.in.storages.size(), 1);
  const auto received = encoded.as<std::vector<Tensor>>().unwrap();
  for (std::size_t i = 0; i < sent.size(); ++i) expect_same_view(received.at(i), sent[i]);
}

TEST(TensorWire, TensorWithoutElementsNeedsNoStorage) {
  auto encoded = send(floats({3, 0}));
  EXPECT_TRUE(encoded.in.storages.empty());
  EXPECT_EQ(encoded.as<TensorMut>()->shape(), Shape({3, 0}));
}

TEST(TensorWire, WritingTakesNoHandleAndMarksSharedStorages) {
  const auto sent = std::pair(floats({1}).freeze(), floats({1}).share());
  const auto out = std::move(encode(sent).out);
  ASSERT_EQ(out.storages.size(), 2);
  EXPECT_TRUE(out.storages[0].storage->is_sole());
  EXPECT_FALSE(out.storages[0].shared);
  EXPECT_TRUE(out.storages[1].shared);
}

TEST(TensorWire, OnlyATensorMutArrivesAsAnotherKind) {
  auto unique = send(floats({1}));
  EXPECT_TRUE(unique.as<Tensor>().is_ok());
  EXPECT_TRUE(unique.as<SharedTensor>().is_ok());
  EXPECT_TRUE(unique.as<TensorMut>().is_ok());

  auto frozen = send(floats({1}).freeze());
  EXPECT_EQ(failure(frozen.as<TensorMut>()), "type_mismatch: expected a TensorMut, found a Tensor");
  EXPECT_TRUE(frozen.as<SharedTensor>().is_err());

  auto shared = send(floats({1}).share());
  EXPECT_EQ(failure(shared.as<Tensor>()), "type_mismatch: expected a Tensor, found a SharedTensor");
  EXPECT_TRUE(shared.as<TensorMut>().is_err());
}

TEST(TensorWire, ChunksOfATensorMutArriveWritable) {
  auto encoded = send(floats({2}).chunk(2).unwrap());
  auto [first, second] = encoded.as<std::pair<TensorMut, TensorMut>>().unwrap();
  EXPECT_TRUE(first.same_storage(second));
  EXPECT_EQ(static_cast<float*>(first.data()) + 1, second.data());
}

TEST(TensorWire, TensorMutCanBeReadAgainOnceDropped) {
  auto encoded = send(floats({1}));
  const auto reader = encoded.reader();
  EXPECT_TRUE(detail::decode<TensorMut>(reader).is_ok());
  EXPECT_TRUE(detail::decode<Tensor>(reader).is_ok());
  EXPECT_TRUE(detail::decode<TensorMut>(reader).is_ok());
}

TEST(TensorWire, TensorMutNeverOverlapsItself) {
  auto encoded = forged_tensor({.rights = Rights::unique, .strides_and_offset = {0, 0}});
  EXPECT_THAT(failure(encoded.as<TensorMut>()), HasSubstr("its elements overlap"));
  EXPECT_TRUE(encoded.as<Tensor>().is_ok());
}

TEST(TensorWire, CopyTakesOnlyTheAttachmentsThatItNames) {
  using Part = std::tuple<TensorMut, SharedTensor, Ticket>;
  const auto ticket = new_ticket();
  auto whole = send(std::pair(std::pair(floats({1}), new_ticket()),
                              Part(floats({2}), floats({3}).share(), ticket)));
  const auto halves = whole.reader().list().unwrap();
  Encoded copy([&](detail::Writer writer) { writer.copy(halves[1]); });
  whole.in.storages.clear();

  ASSERT_EQ(copy.out.storages.size(), 2);
  EXPECT_TRUE(copy.out.storages[1].shared);
  EXPECT_EQ(copy.out.references.size(), 1);
  const auto part = copy.as<Part>().unwrap();
  EXPECT_EQ(std::get<0>(part).numel(), 2);
  EXPECT_EQ(std::get<2>(part).attachment, ticket.attachment);
}

TEST(EncodedMessage, KeepsItsTensorsAndRefsWhereverItIsWritten) {
  using Part = std::tuple<TensorMut, SharedTensor, Ticket>;
  const auto ticket = new_ticket();
  const auto part = send(Part(floats({2}), floats({3}).share(), ticket)).as<detail::Encoded>();
  const auto other = std::pair(floats({1}).freeze(), new_ticket());
  for (const std::size_t first : {0, 1}) {
    Encoded whole([&](detail::Writer writer) {
      const auto slots = writer.list(2);
      if (first == 0) detail::Codec<std::pair<Tensor, Ticket>>::write(slots[0], other);
      detail::Codec<detail::Encoded>::write(slots[1], *part);
      if (first == 1) detail::Codec<std::pair<Tensor, Ticket>>::write(slots[0], other);
    });
    EXPECT_TRUE(whole.out.storages[2 - first].shared);
    const auto [before, after] = whole.as<std::pair<std::pair<Tensor, Ticket>, Part>>().unwrap();
    EXPECT_EQ(before.first.data(), other.first.data());
    EXPECT_EQ(std::get<0>(after).numel(), 2);
    EXPECT_EQ(std::get<1>(after).numel(), 3);
    EXPECT_EQ(std::get<2>(after).attachment, ticket.attachment);
  }
}

TEST(EncodedMessage, CountsTowardsTheNestingOfWhatHoldsIt) {
  auto deep = encode(nested(kMaxNesting)).as<detail::Encoded>().unwrap();
  EXPECT_EQ(failure(encode(deep).out.error), "no error");
  EXPECT_THAT(failure(encode(std::tuple(std::move(deep))).out.error), HasSubstr("nests"));
}

TEST(Limits, NestingStopsAtTheLimit) {
  EXPECT_TRUE(encode(nested(kMaxNesting)).as<Value>().is_ok());
  EXPECT_THAT(failure(encode(nested(kMaxNesting + 1)).out.error),
              StartsWith("invalid_argument: the message nests more than 64"));
}

TEST(Limits, StoragesStopAtTheLimitAndRepeatsDoNotCount) {
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < detail::kMaxStorages; ++i) tensors.push_back(floats({}).freeze());
  for (const std::size_t i : {0, 20, 65'535}) tensors.push_back(tensors[i]);
  auto encoded = encode(tensors);
  EXPECT_EQ(encoded.in.storages.size(), detail::kMaxStorages);
  EXPECT_TRUE(std::ranges::equal(encoded.as<std::vector<Tensor>>().unwrap(), tensors, {},
                                 &Tensor::data, &Tensor::data));

  tensors.push_back(floats({}).freeze());
  EXPECT_THAT(failure(encode(tensors).out.error), HasSubstr("more than 1048576 storages"));
}

TEST(Limits, ReferencesStopAtTheLimit) {
  std::vector tickets(detail::kMaxReferences, new_ticket());
  EXPECT_EQ(failure(encode(tickets).out.error), "no error");
  tickets.push_back(new_ticket());
  EXPECT_THAT(failure(encode(tickets).out.error), HasSubstr("more than 65536 refs"));
}

TEST(Limits, SizeIsRefusedBeforeTheExcessIsAllocated) {
  const auto too_large = StartsWith("invalid_argument: the message is larger than 64");
  const std::string nearly(kMaxMessageBytes - 100, 'x');
  EXPECT_EQ(encode(nearly).as<std::string>()->size(), nearly.size());

  const auto two_parts = Encoded([&](detail::Writer writer) {
    auto slots = writer.list(2);
    slots[0].text(std::string(200, 'x'));
    slots[1].text(nearly);
  });
  EXPECT_THAT(failure(two_parts.out.error), too_large);
  EXPECT_LT(two_parts.words.size(), 100);

  for (const std::size_t count : {kMaxMessageBytes / 8, std::size_t{1} << 61, ~std::size_t{0}}) {
    const Encoded list([&](detail::Writer writer) { EXPECT_FALSE(writer.list(count)); });
    const Encoded map([&](detail::Writer writer) { EXPECT_FALSE(writer.map(count)); });
    const Encoded numbers([&](detail::Writer writer) {
      EXPECT_TRUE(writer.numbers(detail::Number::f64, count).empty());
    });
    for (const auto* encoded : {&list, &map, &numbers}) {
      EXPECT_THAT(failure(encoded->out.error), too_large);
    }
  }
}

TEST(Limits, TheFirstFailureIsTheOneReported) {
  const Encoded encoded([](detail::Writer writer) {
    auto slots = writer.list(2);
    detail::Codec<Value>::write(slots[0], nested(kMaxNesting));
    EXPECT_TRUE(slots[1].numbers(detail::Number::u8, kMaxMessageBytes).empty());
  });
  EXPECT_THAT(failure(encoded.out.error), HasSubstr("nests"));
}

/// Neither decoding nor copying accepts it.
void expect_malformed(Encoded encoded, const std::string& cause) {
  const auto refusal = AllOf(StartsWith("malformed: "), HasSubstr(cause));
  EXPECT_THAT(failure(encoded.as<Value>()), refusal);
  const Encoded copy([&](detail::Writer writer) { writer.copy(encoded.reader()); });
  EXPECT_THAT(failure(copy.out.error), refusal);
}

TEST(Malformed, TensorMustLieWithinAStorageOfTheMessage) {
  EXPECT_TRUE(forged_tensor({}).as<Tensor>().is_ok());
  expect_malformed(forged_tensor({.shape = {5}}), "outside its storage");
  expect_malformed(forged_tensor({.strides_and_offset = {1, 1}}), "outside its storage");
  expect_malformed(forged_tensor({.strides_and_offset = {1, -1}}), "outside its storage");
  expect_malformed(forged_tensor({.strides_and_offset = {2, 0}}), "outside its storage");
  expect_malformed(forged_tensor({.storage = detail::Cell::kNoStorage}), "of 0 bytes");
  expect_malformed(forged_tensor({.storage = 1}), "names storage 1");
}

TEST(Malformed, TensorMustMakeSense) {
  expect_malformed(forged_tensor({.dtype = DType{200}}), "not a dtype");
  expect_malformed(forged_tensor({.rights = Rights{3}}), "access");
  expect_malformed(forged_tensor({.shape = {-4}}), "negative");
  expect_malformed(forged_tensor({.shape = {1LL << 40, 1LL << 40}}), "too large");
  expect_malformed(forged_tensor({.shape = std::vector<std::int64_t>(200)}), "at most 64 dim");
  expect_malformed(forged_tensor({.strides_and_offset = {1}}), "lies outside it");
}

TEST(Malformed, ContainersMustBeConsistent) {
  const std::vector<std::int64_t> zeros(6);
  expect_malformed(Encoded::forged({.kind = WireKind::reference}), "names ref 0");
  expect_malformed(Encoded::forged({.kind = WireKind::map, .size = 3}, zeros), "has no value");
  expect_malformed(Encoded::forged({.kind = WireKind::record}), "names do not match");
  expect_malformed(Encoded::forged({.kind = WireKind::record}, zeros, 2), "names do not match");
  expect_malformed(Encoded::forged({.kind = WireKind::alternative}), "one value");
  expect_malformed(Encoded::forged({.kind = WireKind::numbers, .type = 11}), "no type");
  const auto f32 = static_cast<std::uint8_t>(detail::Number::f32);
  expect_malformed(Encoded::forged({.kind = WireKind::numbers, .type = f32, .size = 6}, zeros),
                   "not a whole number of f32");
}

TEST(Malformed, NestingIsLimitedOnReadingToo) {
  for (const auto kind : {WireKind::list, WireKind::alternative}) {
    auto deep = Encoded::forged({.kind = kind, .size = 1},
                                std::vector<std::int64_t>(2 * (kMaxNesting + 1)));
    for (std::size_t depth = 1; depth <= kMaxNesting; ++depth) deep.cell(depth) = deep.cell(0);
    expect_malformed(std::move(deep), "nests");
  }
}

TEST(Malformed, ContentsMustLieBehindTheirCellAndWithinTheMessage) {
  for (const auto kind : {WireKind::text, WireKind::bytes, WireKind::numbers, WireKind::list}) {
    const detail::Cell cell{.kind = kind, .size = kind == WireKind::list ? 1U : 16U};
    EXPECT_TRUE(Encoded::forged(cell, {0, 0, 0}).as<Value>().is_ok());
    for (const std::uint64_t distance : {0U, 8U, 20U, 32U, 0xffff'fff8U}) {
      auto encoded = Encoded::forged(cell, {0, 0, 0});
      encoded.cell(0).word = distance;
      expect_malformed(std::move(encoded), "the message is damaged");
    }
  }
}

TEST(Evolution, ValueOfNoKnownKindIsRefusedOnlyIfItIsRead) {
  auto encoded = encode(std::pair(1, 2));
  encoded.cell(2).kind = WireKind{99};
  const auto items = encoded.reader().list().unwrap();
  EXPECT_EQ(detail::decode<int>(items[0]).unwrap(), 1);
  EXPECT_THAT(failure(encoded.as<Value>()), HasSubstr("found a value of no known kind"));
}

}  // namespace
}  // namespace baton::test
