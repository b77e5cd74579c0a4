// Who is let in, and what those who are not can cost.

#include <sys/stat.h>

#include <future>

#include "actors/src/discovery/unix_listener.hpp"
#include "tests/discovery/meeting.hpp"
#include "tests/support/process.hpp"
#include "tests/support/support.hpp"
#include "transport/src/peer/packet.hpp"

namespace baton::test {
namespace {

using detail::Packet;
using detail::Socket;
using enum ErrorKind;

Result<std::optional<Packet>> next_packet(const Socket& socket) {
  EXPECT_TRUE(socket.wait_readable(detail::Clock::now() + kLong));
  return detail::peek_packet(socket);
}

std::string versions(std::uint32_t theirs) {
  return "version " + std::to_string(theirs) + " and this node version " +
         std::to_string(Packet::kVersion);
}

mode_t mode_of(const std::filesystem::path& file) {
  struct stat status{};
  EXPECT_EQ(::stat(file.c_str(), &status), 0);
  return status.st_mode & ALLPERMS;
}

using Callers = Meeting;

TEST_F(Callers, WhoSayNothingAreLimitedInNumberAndTimeAndDelayNobody) {
  Program server{"listen " + name, "expose clerk 0"};
  const auto before = count_descriptors(server.pid());
  std::vector<Socket> silent;
  while (silent.size() < 200) silent.push_back(detail::connect_to(name, {}).unwrap());
  const auto last = detail::connect_to(name, {}).unwrap();
  detail::send_packet(last, {}).unwrap();
  ASSERT_EQ(next_packet(last).unwrap()->kind, Packet::Kind::welcome);
  EXPECT_LE(count_descriptors(server.pid()) - before,
            std::ptrdiff_t{detail::UnixListener::kMaxCallers} + 1);

  for (const auto& socket : silent) ASSERT_TRUE(fails_with(next_packet(socket), closed, ""));
  EXPECT_TRUE(eventually([&] { return count_descriptors(server.pid()) == before; }));
  EXPECT_EQ(ask_sum(find(name).unwrap(), 1), 4);
}

TEST_F(Callers, WhoSendGarbageAreToldSoAndLoggedSparingly) {
  serve(name);
  constexpr std::size_t kCalls = 100;
  for (std::size_t count = 0; count < kCalls; ++count) {
    const auto socket = detail::connect_to(name, {}).unwrap();
    socket.send(std::as_bytes(std::span("GET /")), {}).unwrap();
    ASSERT_THAT(next_packet(socket).unwrap()->text, HasSubstr("cannot have 6 bytes"));
  }
  EXPECT_TRUE(logs("a caller was not let in: a packet cannot have 6 bytes"));
  EXPECT_LT(log().size(), kCalls);
  EXPECT_TRUE(find(name));
}

TEST_F(Callers, WaitWhileTheListenerHasNoDescriptorsAndNeedNotCallAgain) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors to check memory";
  Program server{"listen " + name, "expose clerk 0", "descriptors 3"};
  node();
  auto found = std::async(std::launch::async, [&] { return find(name); });
  EXPECT_TRUE(eventually([&] { return server.run("log").find("ulimit -n") != std::string::npos; }));
  ASSERT_EQ(server.run("descriptors 256"), "ok");
  EXPECT_EQ(ask_sum(found.get().unwrap(), 1), 4);
}

TEST_F(Callers, OfAnotherVersionAreRefusedWithBothVersions) {
  serve(name);
  const auto socket = detail::connect_to(name, {}).unwrap();
  detail::send_packet(socket, {.version = 99}).unwrap();
  const auto answer = next_packet(socket).unwrap().value();
  EXPECT_THAT(answer.text, HasSubstr(versions(99)));
  EXPECT_TRUE(answer.descriptors.empty());
  EXPECT_TRUE(logs(versions(99)));
}

TEST_F(Callers, RefuseAListenerOfAnotherVersionWithBothVersions) {
  const auto listener = detail::Listener::open(name, {}).unwrap();
  node();
  auto found = std::async(std::launch::async, [&] { return find(name); });
  std::optional<Socket> caller;
  ASSERT_TRUE(eventually([&] { return (caller = listener.accept().unwrap()).has_value(); }));
  detail::send_packet(*caller, {.kind = Packet::Kind::refusal, .version = 99}).unwrap();
  EXPECT_TRUE(fails_with(found.get(), refused, versions(99)));
}

TEST_F(Callers, FindNoFileThatOthersCanRead) {
  const mode_t mask = ::umask(0);
  serve(path);
  const auto trusting = Node::start({.threads = 1, .trusted_users = {::geteuid() + 1}}).unwrap();
  trusting.listen(path + "-shared").unwrap();
  ::umask(mask);
  EXPECT_EQ(mode_of(file), 0600U);
  EXPECT_EQ(mode_of(file.string() + "-shared"), 0622U);

  int pools = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    if (!read_symlink(entry, ignored).string().starts_with("/memfd:baton-")) continue;
    EXPECT_EQ(mode_of(entry), 0600U);
    ++pools;
  }
  EXPECT_EQ(pools, 2);
}

TEST_F(Callers, InSeparateNamespacesPassTensorsAndDeathNoticesThroughOneFolder) {
  Program server;
  if (const auto reply = server.run("isolate"); reply != "ok") {
    GTEST_SKIP() << "namespaces are forbidden here: " << reply;
  }
  for (const auto& line : {"listen " + name, "listen " + path, std::string("expose clerk 100")}) {
    ASSERT_EQ(server.run(line), "ok");
  }
  EXPECT_TRUE(fails_with(find(name, kAtOnce), timed_out, "nobody listens"));
  const auto handle = server.run("export 1");

  Program client{"isolate", "import " + handle, "lookup " + path + " clerk"};
  EXPECT_EQ(server.run("pid"), "1");
  EXPECT_EQ(client.run("pid"), "1");
  EXPECT_EQ(client.run("sum 2"), "108");
  ASSERT_EQ(server.run("write 3"), "ok");
  server.kill();
  EXPECT_THAT(client.run("join"), HasSubstr("out of reach"));
  EXPECT_EQ(client.run("read"), "12");
}

/// This process is root, and its programs become a user that nobody else is.
class Strangers : public Meeting {
 protected:
  void SetUp() override {
    if (::geteuid() != 0 || Program().run(become) != "ok") {
      GTEST_SKIP() << "only root can start a process of another user";
    }
    std::filesystem::permissions(folder, std::filesystem::perms::all);
  }

  void trust_the_stranger() { start_node({.threads = 1, .trusted_users = {kStranger}}); }

  static constexpr uid_t kStranger = 64871;
  const std::string become = "become " + std::to_string(kStranger);
  const std::string refusal = "user 0 does not accept user " + std::to_string(kStranger);
  const std::string abstract = "baton/0/" + name;
  const std::string lookup = "lookup " + path + " clerk";
};

TEST_F(Strangers, CannotConnectEvenIfTheFileIsOpenedToThem) {
  serve(path);
  node().listen(name).unwrap();
  Program stranger{become, "trust 0"};
  EXPECT_THAT(stranger.run(lookup), ::testing::MatchesRegex("refused: .*Permission denied.*"));
  std::filesystem::permissions(file, std::filesystem::perms::all);
  EXPECT_THAT(stranger.run(lookup), ::testing::MatchesRegex("refused: .*" + refusal + ".*"));
  EXPECT_THAT(stranger.run("call " + abstract), HasSubstr("0 descriptors: " + refusal));
  EXPECT_TRUE(logs(refusal));
  EXPECT_EQ(node().stats().peers, 0U);
}

TEST_F(Strangers, CannotPoseAsAListener) {
  Program stranger{become, "trust 0", "pose " + abstract, "listen " + path, "expose clerk 0"};
  EXPECT_TRUE(fails_with(find(name), refused, refusal));
  EXPECT_TRUE(fails_with(find(path), refused, refusal));
  const auto handle = from_hex(stranger.run("export 1"));
  EXPECT_TRUE(fails_with(node().import_tensor<SharedTensor>(handle), refused, refusal));
  EXPECT_EQ(stranger.run("peers"), "0");
}

TEST_F(Strangers, HaveNamesOfTheirOwn) {
  serve(name, 1);
  Program stranger{become, "listen " + name, "expose clerk 2", "lookup " + name + " clerk"};
  EXPECT_EQ(stranger.run("sum 0"), "2");
  EXPECT_EQ(ask_sum(find(name).unwrap(), 0), 1);
}

TEST_F(Strangers, MayCallOnceEachEndTrustsTheOther) {
  trust_the_stranger();
  serve(path);
  node().listen(name).unwrap();
  EXPECT_THAT(Program{become}.run(lookup), HasSubstr("does not accept user 0"));
  Program guest{become, "trust 0", lookup};
  EXPECT_EQ(guest.run("sum 1"), "4");
  EXPECT_THAT(guest.run("call " + abstract), HasSubstr("2 descriptors"));
}

TEST_F(Strangers, MayListenOnceEachEndTrustsTheOther) {
  trust_the_stranger();
  Program wary{become, "listen " + path + "-wary", "expose clerk 0"};
  EXPECT_TRUE(fails_with(find(path + "-wary"), refused, "does not accept user 0"));
  Program host{become, "trust 0", "listen " + path, "expose clerk 0"};
  const auto shared = node().import_tensor<SharedTensor>(from_hex(host.run("export 2"))).unwrap();
  EXPECT_EQ(sum(shared), 8);
  EXPECT_EQ(ask_sum(find(path).unwrap(), 1), 4);
}

}  // namespace
}  // namespace baton::test
