// Messages mean the same in this process, in another of this build, and in one of another build.

#include <unistd.h>

#include <baton/testing.hpp>
#include <baton/value.hpp>

#include "tests/builds/service.hpp"
#include "tests/support/fails_with.hpp"

namespace service {
namespace {

using baton::ActorRef;
using baton::ErrorKind;
using baton::fails_with;
using baton::Recipient;
using baton::Value;

struct Renamed {
  int id;
};
BATON_MESSAGE_NAMED(Renamed, "Delete", id)

struct Both {
  using Accepts = baton::Messages<users::Delete, orders::Delete>;

  std::string handle(users::Delete /*request*/) { return "user"; }
  std::string handle(orders::Delete /*request*/) { return "order"; }
};

struct TakesAnyDelete {
  using Accepts = baton::Messages<Renamed>;

  int handle(Renamed request) { return request.id; }
};

/// A ref that arrives in a message is not checked against its actor.
template <class To, class From>
To retyped(From ref) {
  return Value::from(std::move(ref)).unwrap().template to<To>().unwrap();
}

enum class Place : std::uint8_t { here, same_build, second_build };

class Builds : public baton::testing::Test, public testing::WithParamInterface<Place> {
 protected:
  ActorRef<Users> spawn() {
    if (GetParam() == Place::here) return node().spawn<Users>().unwrap();
    if (GetParam() == Place::same_build) return node().spawn_process<Users>().unwrap();
    return node().spawn_command<ActorRef<Users>>({BATON_SECOND_BUILD}, {}).unwrap();
  }
};

std::string name_of(const testing::TestParamInfo<Place>& place) {
  return std::array{"Here", "SameBuild", "SecondBuild"}.at(place.index);
}

INSTANTIATE_TEST_SUITE_P(, Builds,
                         testing::Values(Place::here, Place::same_build, Place::second_build),
                         name_of);

TEST_P(Builds, FieldThatIsLeftOutHasItsDefault) {
  const Job job{.costs = {{Mode::fast, 3}, {Mode::slow, 5}}, .attempts = 42};
  EXPECT_EQ(spawn().ask(std::vector{job}).get().unwrap(), 3);
}

TEST_P(Builds, EnumeratorsKeepTheirMeaning) {
  const auto users = spawn();
  EXPECT_EQ(users.ask(Mode::fast).get().unwrap(), Mode::slow);
  EXPECT_EQ(users.ask(Mode::slow).get().unwrap(), Mode::fast);
  const auto retired = users.ask(Mode::retired).get();
  EXPECT_TRUE(GetParam() == Place::second_build
                  ? fails_with(retired, ErrorKind::type_mismatch, "no enumerator \"retired\"")
                  : testing::AssertionResult(retired.is_ok()));
}

TEST_P(Builds, ActorRefusesTheNamesakeOfItsMessage) {
  const auto users = spawn();
  EXPECT_EQ(users.ask(users::Delete{7}).get().unwrap(), "user");
  EXPECT_EQ((retyped<Recipient<Renamed, std::string>>(users).ask({7}).get().unwrap()), "user");
  EXPECT_TRUE(fails_with(retyped<Recipient<orders::Delete>>(users).ask({7}).get(),
                         ErrorKind::type_mismatch, "the Delete of another namespace"));
  EXPECT_TRUE(retyped<Recipient<Delete>>(users).ask({7}).get().is_err());
}

class Namesakes : public baton::testing::Test {};

TEST_F(Namesakes, LookupAndSpawnRefuseOne) {
  using Orders = Recipient<orders::Delete, std::string>;
  constexpr std::chrono::seconds kPatience(30);
  const std::string address = "builds-test-" + std::to_string(getpid());
  node().listen(address).unwrap();
  node().expose("users", node().spawn<Users>().unwrap()).unwrap();
  {
    const auto other = baton::Node::start().unwrap();
    EXPECT_TRUE(
        (other.lookup<Recipient<users::Delete, std::string>>(address, "users", kPatience).is_ok()));
    EXPECT_TRUE(fails_with(other.lookup<Orders>(address, "users", kPatience),
                           ErrorKind::type_mismatch,
                           "needs orders::Delete -> string, but the actor offers users::v1::Del"));
  }
  EXPECT_TRUE(fails_with(node().spawn_command<Orders>({BATON_SECOND_BUILD}, {}),
                         ErrorKind::type_mismatch, "needs orders::Delete"));
}

TEST_F(Namesakes, OneActorHandlesEach) {
  const auto both = node().spawn_process<Both>().unwrap();
  EXPECT_EQ(both.ask(orders::Delete{7}).get().unwrap(), "order");
  EXPECT_EQ(both.ask(users::Delete{7}).get().unwrap(), "user");
  EXPECT_TRUE(fails_with(retyped<Recipient<Renamed>>(both).ask({7}).get(), ErrorKind::type_mismatch,
                         "Several have its name"));
}

TEST_F(Namesakes, NameOfYourChoiceMatchesAnyNamespace) {
  const auto any = node().spawn<TakesAnyDelete>().unwrap();
  EXPECT_EQ((retyped<Recipient<orders::Delete, int>>(any).ask({7}).get().unwrap()), 7);
}

TEST_F(Namesakes, VariantKeepsWhichItHoldsInAnyOrder) {
  using Deletion = std::variant<users::Delete, orders::Delete>;
  using Reordered = std::variant<orders::Delete, users::Delete>;
  EXPECT_EQ(retyped<Reordered>(Deletion(users::Delete{7})).index(), 1);
  EXPECT_EQ(retyped<Reordered>(Deletion(orders::Delete{7})).index(), 0);
  const auto sent = Value::from(Deletion(users::Delete{7})).unwrap();
  EXPECT_EQ(sent.get_if<Value::Alternative>()->name, "Delete");
  EXPECT_TRUE(fails_with(sent.to<std::variant<orders::Delete>>(), ErrorKind::type_mismatch,
                         "expected orders::Delete, found \"users::v1::Delete\""));
}

TEST_F(Namesakes, ChannelRefusesOne) {
  auto [sender, receiver] = node().channel<users::Delete>(1).unwrap();
  retyped<baton::Sender<orders::Delete>>(sender).send({7}).unwrap();
  EXPECT_TRUE(fails_with(receiver.recv(), ErrorKind::type_mismatch,
                         "expected users::v1::Delete, found orders::Delete"));
}

TEST_F(Namesakes, RecordThatIsRenamedByHandLosesItsNamespace) {
  auto value = Value::from(Job{}).unwrap();
  auto& record = *value.get_if<Value::Record>();
  record.name = "Delete";
  record.fields.emplace_back("id", 7);
  EXPECT_EQ(value.to<orders::Delete>().unwrap().id, 7);
}

}  // namespace
}  // namespace service

int main(int argc, char** argv) {
  return baton::testing::main<service::Users, service::Both>(argc, argv);
}
