#include "baton/message.hpp"

#include <chrono>
#include <cmath>
#include <limits>

#include "baton/value.hpp"
#include "tests/serialization/encoded.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;
using detail::Codec;
using ::testing::ElementsAre;
using ::testing::StartsWith;

enum class Colour : std::uint8_t { red, green };

struct Ping {};
BATON_MESSAGE(Ping);

struct Step {
  Tensor obs;
  float reward = 0;
};
BATON_MESSAGE(Step, obs, reward);

struct Tree {
  int label = 0;
  std::vector<Tree> children;
};
BATON_MESSAGE(Tree, label, children);

struct Orchard {
  std::vector<Orchard> plots;
  std::optional<TensorMut> harvest;
};
BATON_MESSAGE(Orchard, plots, harvest);

struct Transfer {
  Ticket from;
  Ticket to;
  std::optional<std::array<Ticket, 1>> witnesses;
};
BATON_MESSAGE(Transfer, from, to, witnesses);

template <class T>
struct Item {
  std::uint64_t index;
  T value;
};
template <class T>
BATON_MESSAGE_NAMED(Item<T>, "Item<" + wire_name<T>() + ">", index, value);

struct JobV1 {
  int id = 0;
  int priority = 0;
  std::string retired;
};
BATON_MESSAGE_NAMED(JobV1, "Job", id, priority, retired);

struct JobV2 {
  std::int64_t id = 0;
  std::optional<double> priority;
  std::optional<std::string> owner = "nobody";
  int local = 7;
};
BATON_MESSAGE_NAMED(JobV2, "Job", owner, priority, id, BATON_LEFT_OUT(local));

struct NotAMessage : Step {};

static_assert(Message<Step> && Message<std::vector<Tree>> && Message<Item<Tensor>>);
static_assert(!Message<NotAMessage> && !Message<int*> && !Message<std::vector<std::string_view>>);
static_assert(Codec<TensorMut>::kUnique && Codec<Orchard>::kUnique && Codec<Value>::kUnique);
static_assert(Codec<std::map<int, std::variant<int, std::pair<int, Orchard>>>>::kUnique);
static_assert(!Codec<Step>::kUnique && !Codec<Tree>::kUnique && !Codec<Transfer>::kUnique);

Tensor some_tensor() { return TensorMut::on_heap<float>({2, 3}).unwrap().freeze(); }

TEST(Message, WireNamesAreFixed) {
  EXPECT_EQ(wire_name<Step>(), "Step");
  EXPECT_EQ(wire_name<JobV2>(), "Job");
  EXPECT_EQ(wire_name<Item<Tensor>>(), "Item<Tensor>");
  EXPECT_EQ(wire_name<Colour>(), "Colour");
  EXPECT_EQ(wire_name<std::vector<std::byte>>(), "bytes");
  EXPECT_EQ((wire_name<std::map<std::string, std::vector<float>>>()), "map<string,list<f32>>");
  EXPECT_EQ((wire_name<std::tuple<bool, char, int, std::uint64_t, std::monostate>>()),
            "tuple<bool,i8,i32,u64,unit>");
  EXPECT_EQ(detail::wire_id("a"), 0xaf63dc4c8601ec8c);
  EXPECT_EQ(detail::wire_id<Step>(), detail::wire_id("{baton::test}Step"));
}

TEST(Message, EmptyRecursiveAndTemplateMessagesSurvive) {
  EXPECT_TRUE(encode(Ping{}).as<Ping>().is_ok());
  const auto tree = round_trip(Tree{1, {{2, {{3, {}}}}, {4, {}}}});
  EXPECT_EQ(tree.children.at(0).children.at(0).label, 3);
  EXPECT_EQ(tree.children.at(1).label, 4);
  EXPECT_EQ(round_trip(Item<std::string>{5, "five"}).value, "five");
}

TEST(Message, FieldsNeedNoDefaultConstructor) {
  const Transfer sent{new_ticket(), new_ticket(), std::array{new_ticket()}};
  const auto received = round_trip(sent);
  EXPECT_EQ(received.from.attachment, sent.from.attachment);
  EXPECT_EQ(received.to.attachment, sent.to.attachment);
  EXPECT_EQ(received.witnesses.value()[0].attachment, sent.witnesses.value()[0].attachment);
}

TEST(Message, FieldsMatchByNameAcrossVersions) {
  const auto job = encode(JobV1{1, 2, "skipped"}).as<JobV2>().unwrap();
  EXPECT_EQ(job.id, 1);
  EXPECT_EQ(job.priority, 2.0);
  EXPECT_EQ(job.owner, std::nullopt);
  EXPECT_EQ(job.local, 7);
}

TEST(Message, MissingFieldIsAnErrorUnlessOptional) {
  Value::Record job{"Job", {}};
  job.fields.emplace_back("priority", 1);
  EXPECT_EQ(failure(Value(std::move(job)).to<JobV2>()),
            "type_mismatch: Job has no field \"id\": send one, or make it optional");
}

TEST(Message, AnotherMessageIsRefusedByName) {
  EXPECT_EQ(failure(encode(JobV1{}).as<Ping>()), "type_mismatch: expected Ping, found Job");
  EXPECT_EQ(failure(encode(3).as<Ping>()), "type_mismatch: expected Ping, found an integer");
}

TEST(Message, ErrorsNameThePathToTheField) {
  auto step = Value::from(Step{}).unwrap();
  step["obs"] = "picture";
  EXPECT_EQ(failure(step.to<Step>()), "type_mismatch: Step.obs: expected a tensor, found text");

  using Steps = Item<std::map<std::string, std::vector<Step>>>;
  auto steps = Value::from(Steps{0, {{"a\n", {Step{}, Step{}}}}}).unwrap();
  steps["value"]["a\n"][1]["reward"] = true;
  EXPECT_EQ(failure(steps.to<Steps>()),
            "type_mismatch: Item<map<string,list<Step>>>.value[\"a\\n\"][1].reward: expected a "
            "number, found a bool");
}

TEST(Message, NumbersChangeTypeOnlyWithinRange) {
  EXPECT_EQ(encode(255).as<std::uint8_t>().unwrap(), 255);
  EXPECT_EQ(encode(3U).as<float>().unwrap(), 3.0F);
  EXPECT_TRUE(std::isinf(encode(std::numeric_limits<double>::infinity()).as<float>().unwrap()));
  EXPECT_EQ(failure(encode(256).as<std::uint8_t>()), "type_mismatch: 256 is out of range for u8");
  EXPECT_EQ(failure(encode(-1).as<std::uint64_t>()), "type_mismatch: -1 is out of range for u64");
  EXPECT_TRUE(encode(std::uint64_t{1} << 63).as<std::int64_t>().is_err());
  EXPECT_TRUE(encode(1e39).as<float>().is_err());
  EXPECT_TRUE(encode(256).as<Colour>().is_err());
  EXPECT_EQ(failure(encode(1.0).as<int>()), "type_mismatch: expected an integer, found a float");
  EXPECT_EQ(failure(encode(1).as<bool>()), "type_mismatch: expected a bool, found an integer");
}

TEST(Message, IntegersBecomeFloatsOnlyExactlyAndFloatsAreRounded) {
  EXPECT_EQ(encode(-(1 << 24)).as<float>().unwrap(), -0x1p24F);
  EXPECT_EQ(encode(std::numeric_limits<std::int64_t>::min()).as<float>().unwrap(), -0x1p63F);
  EXPECT_THAT(failure(encode((1 << 24) + 1).as<float>()),
              StartsWith("type_mismatch: 16777217 has no exact f32"));
  EXPECT_TRUE(encode(std::numeric_limits<std::uint64_t>::max()).as<double>().is_err());
  EXPECT_TRUE(encode(std::vector{1L, -(1L << 53) - 1}).as<std::vector<double>>().is_err());
  EXPECT_EQ(encode(0.1).as<float>().unwrap(), 0.1F);
  EXPECT_EQ(encode(3.4028235e38).as<float>().unwrap(), std::numeric_limits<float>::max());
  EXPECT_TRUE(encode(-3.4028236e38).as<float>().is_err());
  EXPECT_TRUE(std::isnan(encode(std::nan("")).as<float>().unwrap()));
}

TEST(Message, ListsOfNumbersConvertAsNumbersDo) {
  using Shorts = std::vector<std::int16_t>;
  EXPECT_THAT(encode(Shorts{-1, 2}).as<std::vector<double>>().unwrap(), ElementsAre(-1.0, 2.0));
  EXPECT_THAT(encode(std::tuple(1, 2U)).as<Shorts>().unwrap(), ElementsAre(1, 2));
  EXPECT_EQ(failure(encode(std::vector{1, 40'000}).as<Shorts>()),
            "type_mismatch: 40000 is out of range for i16");
  EXPECT_EQ(failure(encode(std::vector{1.0F}).as<Shorts>()),
            "type_mismatch: expected list<i16>, found list<f32>");
}

TEST(Message, FixedLengthsAreChecked) {
  const std::string expected = "type_mismatch: expected a length of 2, found 3";
  EXPECT_EQ(failure(encode(std::vector{1, 2, 3}).as<std::array<int, 2>>()), expected);
  EXPECT_EQ(failure(encode(std::tuple(1, 2, 3)).as<std::array<int, 2>>()), expected);
  EXPECT_EQ(failure(encode(std::tuple(1, 2, 3)).as<std::pair<int, int>>()), expected);
  EXPECT_EQ(failure(encode(std::vector<std::byte>(3)).as<std::array<std::byte, 2>>()), expected);
}

TEST(Message, RepeatedKeyIsRefused) {
  Value::Map map;
  map.emplace_back(7, 1);
  map.emplace_back(7U, 2);
  EXPECT_EQ(failure(Value(std::move(map)).to<std::map<int, int>>()),
            "type_mismatch: [7]: the key occurs twice");
}

TEST(Message, NestedOptionalsKeepEveryLevel) {
  using Nested = std::optional<std::optional<std::monostate>>;
  for (const auto& sent : {Nested(), Nested(std::in_place), Nested(std::monostate())}) {
    EXPECT_EQ(round_trip(sent), sent);
  }
  EXPECT_TRUE(round_trip(std::optional<Value>(Value())).has_value());
}

TEST(Message, AlternativesMatchByName) {
  using Old = std::variant<int, std::string>;
  using New = std::variant<Ping, std::string>;
  EXPECT_EQ(std::get<1>(encode(std::variant<std::string>("a")).as<New>().unwrap()), "a");
  EXPECT_EQ(failure(encode(Old(1)).as<New>()),
            "type_mismatch: expected Ping or string, found \"i32\"");
  EXPECT_EQ(round_trip(std::variant<int, int>(std::in_place_index<1>, 5)).index(), 1);
}

TEST(Message, ErrorTravelsAsAValue) {
  const auto error = round_trip(Error(ErrorKind::timed_out, "too slow"));
  EXPECT_EQ(failure(std::optional(error)), "timed_out: too slow");
  EXPECT_EQ(round_trip(Item<Error>{1, error}).value.message(), "too slow");
  EXPECT_TRUE(encode(1).as<Error>().is_err());
}

TEST(Message, DurationsChangeUnitOnlyExactly) {
  using std::chrono::nanoseconds;
  using std::chrono::seconds;
  EXPECT_EQ(round_trip(nanoseconds::max()), nanoseconds::max());
  EXPECT_EQ(encode(-3000ms).as<seconds>().unwrap(), -3s);
  EXPECT_EQ(encode(1500ms).as<std::chrono::duration<double>>().unwrap(), 1.5s);
  EXPECT_EQ(encode(1.5s).as<nanoseconds>().unwrap(), 1500ms);
  EXPECT_THAT(failure(encode(1500ms).as<seconds>()), StartsWith("type_mismatch: 1500 ticks"));
  EXPECT_TRUE(encode(seconds::max()).as<nanoseconds>().is_err());
}

TEST(Value, ShowsWhatAMessageHolds) {
  const auto obs = some_tensor();
  const auto value = Value::from(std::tuple(Step{obs, 0.5F}, std::vector{-1, 2})).unwrap();
  EXPECT_EQ(value[0].get_if<Value::Record>()->name, "Step");
  EXPECT_TRUE(value[0]["obs"].get_if<Tensor>()->same_storage(obs));
  EXPECT_EQ(*value[0]["reward"].get_if<double>(), 0.5);
  const auto& numbers = *value[1].get_if<Value::Numbers>();
  EXPECT_EQ(numbers.size(), 2);
  EXPECT_EQ(*numbers[0].get_if<std::int64_t>(), -1);

  EXPECT_EQ(value[0].find("absent"), nullptr);
  EXPECT_THROW(value[0]["absent"], Error);
  EXPECT_THROW(value[2], Error);
  EXPECT_THROW(value[0][0], Error);
  EXPECT_THROW(numbers[2], Error);
}

TEST(Value, CarriesRefsWithoutKnowingThem) {
  const Transfer sent{new_ticket(), new_ticket(), std::nullopt};
  const auto value = encode(sent).as<Value>().unwrap();
  EXPECT_EQ(encode(value).as<Transfer>()->to.attachment, sent.to.attachment);
}

TEST(Value, GivesUpATensorMutOnlyWhenConsumed) {
  Orchard orchard;
  orchard.plots.push_back({{}, TensorMut::on_heap<int>({4}).unwrap()});
  const void* data = orchard.plots[0].harvest->data();
  auto value = Value::from(std::move(orchard)).unwrap();
  EXPECT_THAT(failure(value.to<Value>()), StartsWith("invalid_argument: the value holds a Tensor"));
  EXPECT_EQ(std::move(value).to<Orchard>()->plots.at(0).harvest->data(), data);
}

TEST(Value, CanBeReplacedByOneOfItsParts) {
  const std::string text(100, 'x');
  auto value = Value::from(std::vector{text}).unwrap();
  value = std::move(value[0]);
  EXPECT_EQ(*value.get_if<std::string>(), text);
}

Value labelled(const char* label, Value value) {
  return Value::Alternative{label, std::make_unique<Value>(std::move(value))};
}

TEST(Value, TypedReadSeesThroughALabel) {
  const auto tensor = TensorMut::on_heap<int>({4}).unwrap().freeze();
  EXPECT_EQ(labelled("#torch", tensor).to<Tensor>()->data(), tensor.data());
  EXPECT_EQ(labelled("#enum", "on").to<std::string>().unwrap(), "on");
  EXPECT_TRUE(labelled("#class", Value::from(Orchard()).unwrap()).to<Orchard>().is_ok());
  Value::List numbers;
  numbers.push_back(labelled("#int8", 7));
  EXPECT_EQ(labelled("#tuple", std::move(numbers)).to<std::vector<int>>().unwrap(), std::vector{7});

  EXPECT_EQ(failure(labelled("#enum", "on").to<int>()),
            "type_mismatch: expected an integer, found text");
  EXPECT_EQ(failure(labelled("i32", 7).to<int>()),
            "type_mismatch: expected an integer, found a variant");
}

TEST(Value, NameWithANulIsRefused) {
  EXPECT_THAT(failure(Value(Value::Record{std::string("a\0b", 3), {}}).to<Value>()),
              StartsWith("invalid_argument: the name"));
}

}  // namespace
}  // namespace baton::test
