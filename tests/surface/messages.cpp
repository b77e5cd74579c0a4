#include <baton/message.hpp>
#include <baton/value.hpp>

#include "tests/surface/surface.hpp"

namespace surface {

struct Step {
  Tensor obs;
  Floats rewards;
  std::variant<int, std::string> note;
  AdderRef sender;
};
BATON_MESSAGE(Step, obs, rewards, note, sender)

struct Renamed {
  Tensor obs;
  std::optional<int> added;
  const char* cache = nullptr;
};
BATON_MESSAGE_NAMED(Renamed, "Step", obs, added, BATON_LEFT_OUT(cache))

static_assert(baton::Message<Step> && !baton::Message<Adder>);

TEST_F(Surface, MessagesAsValues) {
  using baton::Value;
  CHECK(baton::wire_name<Renamed>() == "Step" && baton::wire_name<Floats>() == "list<f32>");
  const Step step{counted({2}).freeze(), {1, 2}, 3, node().spawn<Adder>(0).unwrap()};
  Value value = Value::from(step).unwrap();
  const Value& constant = value;

  const Value::Record& record = *constant.get_if<Value::Record>();
  CHECK(record.name == "Step" && record.fields.size() == 4);
  const Value::Numbers& rewards = *constant["rewards"].get_if<Value::Numbers>();
  CHECK(rewards.size() == 2 && *rewards[1].get_if<double>() == 2);
  const Value::Alternative& note = *value["note"].get_if<Value::Alternative>();
  CHECK(note.name == "i32" && *note.value->get_if<std::int64_t>() == 3 && !note.from_another_host);
  CHECK(record.scoped_name == "{surface}Step" && note.scoped_name.empty());
  CHECK(value.find("sender")->get_if<Value::Reference>() && !constant.find("absent"));

  const Renamed renamed = constant.to<Renamed>().unwrap();
  CHECK(renamed.obs.same_storage(step.obs) && !renamed.added);
  CHECK(std::move(value).to<Step>()->sender == step.sender);
}

TEST_F(Surface, ValuesMadeByHand) {
  using baton::Value;
  Value::List items;
  items.push_back(1);
  items.push_back("two");
  items.push_back(Value::Bytes(3));
  items.push_back(Value::Map());
  Value list = std::move(items);
  CHECK(*std::as_const(list)[1].get_if<std::string>() == "two");
  list[0] = Value();
  CHECK(list[0].is_none());
  CHECK(list[3].visit([]<class T>(const T& /*held*/) { return std::same_as<T, Value::Map>; }));
}

}  // namespace surface
