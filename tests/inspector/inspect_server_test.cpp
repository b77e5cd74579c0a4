// Who is answered, and what a caller or a node that misbehaves can do to the other.

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <baton/testing.hpp>
#include <csignal>

#include "actors/src/inspection/inspect_address.hpp"
#include "actors/src/node/core.hpp"
#include "tests/inspector/cast.hpp"
#include "tests/inspector/command.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/support/process.hpp"

namespace baton::test {
namespace {

using detail::InspectAddress;

class InspectServer : public testing::Test {
 protected:
  std::string address() {
    return InspectAddress::of(detail::NodeAccess::core(node()).transport().self()->id()).to_text();
  }
};

Result<detail::Snapshot> answer_on(const detail::Socket& socket) {
  return detail::InspectServer::await_answer(socket,
                                             detail::Clock::now() + std::chrono::seconds(30));
}

TEST_F(InspectServer, NodeThatOptsOutIsNotSeenAndNorAreItsChildren) {
  const auto hidden = Node::start({.inspectable = false}).unwrap();
  const auto its_child = hidden.spawn_process<Subject>().unwrap();
  const auto shy =
      node().spawn_process<Subject>({.environment = {{"BATON_INSPECT", "0"}}}).unwrap();
  const auto plain = node().spawn_process<Subject>().unwrap();

  const auto nodes = ps()["nodes"];
  EXPECT_EQ(nodes.size(), 2) << nodes;
  EXPECT_TRUE(has(nodes, {{"pid", ::getpid()}, {"stats", {{"peers", 2}}}}));
  EXPECT_TRUE(has(nodes, {{"pid", plain.ask(Hello{}).get().unwrap()}}));
}

TEST_F(InspectServer, WatchersThatStallOrSendGarbageLeaveNothingInTheNode) {
  constexpr int kWatchers = 150;
  const auto actor = node().spawn<Subject>().unwrap();
  const auto before = Footprint::of(::getpid()).descriptors;
  std::vector<detail::Socket> stalled;
  while (stalled.size() < kWatchers) {
    const auto& socket = stalled.emplace_back(detail::connect_to(address(), {}).unwrap());
    static_cast<void>(socket.send(std::as_bytes(std::span("garbage")), {}));
    detail::connect_to(address(), {}).unwrap();  // One that leaves at once.
  }
  EXPECT_TRUE(has(ps()["nodes"], {{"state", "running"}}));
  EXPECT_TRUE(actor.ask(Hello{}).get().is_ok());
  EXPECT_EQ(Footprint::of(::getpid()).descriptors, before + kWatchers);
  EXPECT_EQ(answer_on(stalled.front()).unwrap().counter("actors"), 1);
  EXPECT_THAT(log(), ::testing::IsEmpty());
}

TEST_F(InspectServer, AnotherUserGetsNoAnswerEvenIfTrustedAsAPeer) {
  constexpr uid_t kStranger = 54321;
  if (::geteuid() != 0) GTEST_SKIP() << "only root can be a second user";
  start_node({.trusted_users = {kStranger}});
  const auto name = '\0' + detail::abstract_prefix() + address();
  EXPECT_TRUE(passes_in_fork([&] {
    ASSERT_EQ(::setuid(kStranger), 0);
    const detail::Socket socket(detail::Fd::open("create a socket", [] {
                                  return ::socket(AF_UNIX, SOCK_SEQPACKET, 0);
                                }).unwrap());
    sockaddr_un to{.sun_family = AF_UNIX};
    std::ranges::copy(name, std::begin(to.sun_path));
    ASSERT_EQ(::connect(socket.fd().get(), reinterpret_cast<const sockaddr*>(&to),
                        static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size())),
              0);
    ASSERT_TRUE(socket.wait_readable(detail::Clock::now() + std::chrono::seconds(30)));
    EXPECT_EQ(detail::peek_packet(socket).unwrap()->kind, detail::Packet::Kind::refusal);
    socket.pop();
    EXPECT_TRUE(fails_with(answer_on(socket), ErrorKind::closed, "hung up"));
  }));
}

TEST_F(InspectServer, GoesWithItsNodeThoughAForkedChildLivesOn) {
  const auto own = address();
  const pid_t child = ::fork();
  if (child == 0) ::_exit(::raise(SIGSTOP));
  ASSERT_EQ(::waitpid(child, nullptr, WUNTRACED), child);
  EXPECT_EQ(ps()["nodes"].size(), 1);
  node().shutdown();
  EXPECT_TRUE(fails_with(detail::connect_to(own, {}), ErrorKind::not_found, "nobody listens"));
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

TEST_F(InspectServer, GoesWithAKilledProcess) {
  const auto child = node().spawn_process<Subject>().unwrap();
  const auto pid = child.ask(Hello{}).get().unwrap();
  const auto listed = [&] {
    return std::ranges::count(InspectAddress::list().unwrap(), pid, &InspectAddress::pid);
  };
  EXPECT_TRUE(testing::eventually([&] { return listed() == 1; }));
  child.kill();
  child.join().unwrap();
  EXPECT_EQ(listed(), 0);
}

TEST_F(InspectServer, OneThatNeverAnswersIsShownAsSilent) {
  const auto mute = detail::Listener::open(InspectAddress::of(0xabc).to_text(), {}).unwrap();
  EXPECT_TRUE(has(ps("--timeout 0.05")["nodes"], {{"node", "abc"}, {"state", "silent"}}));
}

TEST_F(InspectServer, OneThatAnswersGarbageIsShownAsUnreadableBesideTheRest) {
  node();
  const auto liar = detail::Listener::open(InspectAddress::of(0xabc).to_text(), {}).unwrap();
  auto seen = std::async(std::launch::async, [] { return ps(); });
  // Until the end, for someone else's `baton` may call too.
  while (seen.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    if (const auto caller = liar.accept().unwrap()) {
      static_cast<void>(caller->send(std::as_bytes(std::span("garbage")), {}));
    }
  }
  const auto nodes = seen.get()["nodes"];
  EXPECT_TRUE(has(nodes, {{"node", "abc"}, {"state", "unreadable"}})) << nodes;
  EXPECT_TRUE(has(nodes, {{"state", "running"}}));
}

}  // namespace
}  // namespace baton::test
