// Tensors on the wire, the limits of a message, and frames that no writer would make.

#include <algorithm>

#include "baton/value.hpp"
#include "tests/serialization/encoded.hpp"

namespace baton::test {
namespace {

using detail::kMaxMessageBytes;
using detail::kMaxNesting;
using detail::Rights;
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

/// A forged `f32[4]` in storage 0, changed by `change`, with a table of one storage that fits it.
Encoded forged_tensor(detail::FunctionRef<void(schema::Value::Tensor::Builder)> change) {
  auto encoded = Encoded::forged([&](schema::Value::Builder root) {
    auto tensor = root.initTensor();
    tensor.setDtype(static_cast<std::uint8_t>(DType::f32));
    tensor.setShape({4});
    change(tensor);
  });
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
  auto encoded = forged_tensor([](auto tensor) {
    tensor.setAccess(static_cast<std::uint8_t>(Rights::unique));
    tensor.setStrides({0});
  });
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
  EXPECT_TRUE(forged_tensor([](auto /*tensor*/) {}).as<Tensor>().is_ok());
  expect_malformed(forged_tensor([](auto t) { t.setShape({5}); }), "outside its storage");
  expect_malformed(forged_tensor([](auto t) { t.setOffset(1); }), "outside its storage");
  expect_malformed(forged_tensor([](auto t) { t.setOffset(-1); }), "outside its storage");
  expect_malformed(forged_tensor([](auto t) { t.setStrides({2}); }), "outside its storage");
  expect_malformed(forged_tensor([](auto t) { t.setStorage(schema::NO_STORAGE); }), "of 0 bytes");
  expect_malformed(forged_tensor([](auto t) { t.setStorage(1); }), "names storage 1");
}

TEST(Malformed, TensorMustMakeSense) {
  expect_malformed(forged_tensor([](auto t) { t.setDtype(200); }), "not a dtype");
  expect_malformed(forged_tensor([](auto t) { t.setAccess(3); }), "access");
  expect_malformed(forged_tensor([](auto t) { t.setShape({-4}); }), "negative");
  expect_malformed(forged_tensor([](auto t) { t.setShape({1LL << 40, 1LL << 40}); }), "too large");
  expect_malformed(forged_tensor([](auto t) { t.initShape(1000); }), "at most 64 dimensions");
  expect_malformed(forged_tensor([](auto t) { t.setStrides({1, 1}); }), "strides");
}

TEST(Malformed, ContainersMustBeConsistent) {
  expect_malformed(Encoded::forged([](auto root) { root.setReference(0); }), "names ref 0");
  expect_malformed(Encoded::forged([](auto root) { root.initMap(3); }), "has no value");
  expect_malformed(Encoded::forged([](auto root) { root.initRecord(); }), "names do not match");
  expect_malformed(Encoded::forged([](auto root) { root.initRecord().initNames(2); }),
                   "names do not match");
  expect_malformed(Encoded::forged([](auto root) { root.initNumbers().setType(11); }), "no type");
  expect_malformed(Encoded::forged([](auto root) {
                     auto numbers = root.initNumbers();
                     numbers.setType(static_cast<std::uint8_t>(detail::Number::f32));
                     numbers.initData(6);
                   }),
                   "not a whole number of f32");
}

TEST(Malformed, NestingIsLimitedOnReadingToo) {
  const auto deep = [](auto step) {
    return Encoded::forged([&](schema::Value::Builder value) {
      for (std::size_t depth = 0; depth <= kMaxNesting; ++depth) value = step(value);
    });
  };
  expect_malformed(deep([](auto value) { return value.initList(1)[0]; }), "nests");
  expect_malformed(deep([](auto value) { return value.initAlternative().initValue(); }), "nests");
}

TEST(Malformed, PointerOutOfBoundsIsAnErrorAndNoException) {
  auto encoded = encode(std::string("text"));
  // Words 0 and 1 are the segment table and the root pointer; 2 and 3 are the value's data.
  encoded.words.asBytes()[4 * sizeof(capnp::word) + 2] = 0x7f;
  expect_malformed(std::move(encoded), "the message is damaged");
}

TEST(Malformed, ListOfEmptyElementsIsRefused) {
  expect_malformed(Encoded::forged([](schema::Value::Builder root) {
                     root.initList(0);
                     auto pointer = capnp::AnyStruct::Builder(kj::mv(root)).getPointerSection()[0];
                     pointer.initAsListOfAnyStruct(0, 0, 50);
                   }),
                   "too small");
}

TEST(Evolution, ValueFromALaterSchemaIsRefusedOnlyIfItIsRead) {
  auto encoded = Encoded::forged([](schema::Value::Builder root) {
    auto items = root.initList(2);
    items[0].setInt(1);
    capnp::AnyStruct::Builder(items[1]).getDataSection()[0] = 99;  // The union's tag.
  });
  const auto items = encoded.reader().list().unwrap();
  EXPECT_EQ(detail::decode<int>(items[0]).unwrap(), 1);
  EXPECT_THAT(failure(encoded.as<Value>()), HasSubstr("found a value from a later version"));
}

}  // namespace
}  // namespace baton::test
