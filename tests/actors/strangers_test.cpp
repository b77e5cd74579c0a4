// Who is let in over TLS, and what the others cost.

#include <dlfcn.h>
#include <netdb.h>
#include <poll.h>
#include <sys/stat.h>

#include <baton/discovery.hpp>
#include <filesystem>
#include <fstream>

#include "actors/src/hosts/tls_listener.hpp"
#include "actors/src/node/core.hpp"
#include "tests/actors/cast.hpp"

namespace {
std::atomic<int> names_resolved;
}  // namespace

extern "C" int getaddrinfo(const char* name, const char* service, const addrinfo* req,
                           addrinfo** pai) {
  ++names_resolved;
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(::dlsym(RTLD_NEXT, "getaddrinfo"));
  return real(name, service, req, pai);
}

namespace baton::test {
namespace {

namespace tls = detail::tls;

class Strangers : public baton::testing::Test {
 protected:
  void SetUp() override { start_node({.threads = 1, .hosts = cluster_.options()}); }

  void serve() {
    node().listen(address_).unwrap();
    node().expose("puppet", node().spawn<Puppet>().unwrap()).unwrap();
  }

  Result<int> ask_with(const HostOptions& options) {
    const auto caller = Node::start({.threads = 1, .hosts = options}).unwrap();
    return BATON_TRY(caller.lookup<ActorRef<Puppet>>(address_, "puppet", 60s)).ask(1).get();
  }

  detail::Fd dial() {
    auto socket = tls::dial(tls::resolve(address_).unwrap().at(0)).unwrap();
    EXPECT_TRUE(comes_to(socket, POLLOUT));
    return socket;
  }

  static bool comes_to(const detail::Fd& socket, short event) {
    pollfd entry{.fd = socket.get(), .events = event};
    return ::poll(&entry, 1, 60'000) == 1;
  }

  bool logs(const std::string& words) {
    return eventually(
        [&] { return ::testing::Value(log(), ::testing::Contains(HasSubstr(words))); });
  }

  Cluster cluster_;
  std::string address_ = loopback_address();
};

bool has_network_thread() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    if (std::ifstream(task.path() / "comm") >> name && name == "baton-network") return true;
  }
  return false;
}

TEST_F(Strangers, NoNetworkThreadStartsUntilATlsAddressIsUsed) {
  const auto name = "strangers-" + std::to_string(::getpid());
  node().listen(name).unwrap();
  node().expose("puppet", node().spawn_process<Puppet>().unwrap()).unwrap();
  node().lookup<AnyRef>(name, "puppet", 60s).unwrap();
  EXPECT_FALSE(has_network_thread());
  node().listen(address_).unwrap();
  EXPECT_TRUE(eventually(has_network_thread));
  EXPECT_TRUE(node().lookup<AnyRef>(address_, "puppet", 60s).is_ok());
  EXPECT_EQ(node().stats().hosts, 0);
}

TEST_F(Strangers, OfAnotherClusterCanNeitherCallNorPoseAsAListener) {
  serve();
  const Cluster other;
  EXPECT_TRUE(fails_with(ask_with(other.options()), ErrorKind::refused, "same cluster's"));

  // One that believes the listener, but has no certificate that the listener believes.
  std::filesystem::copy_file(cluster_.folder() + "/ca.crt", other.folder() + "/ca.crt",
                             std::filesystem::copy_options::overwrite_existing);
  EXPECT_TRUE(fails_with(ask_with(other.options()), ErrorKind::refused, "alert"));
  EXPECT_TRUE(logs("a caller was not let in"));
  EXPECT_EQ(node().stats().hosts, 0);
  EXPECT_EQ(ask_with(cluster_.options()).unwrap(), 2);
}

TEST_F(Strangers, AreToldFromMembersByAnAuthorityOfOnesOwn) {
  const auto script = "cd '" + cluster_.folder() + R"(' && set -e
    certify() {
      mkdir "$1"
      openssl req -config /dev/null -x509 -newkey ed25519 -noenc -subj "/CN=$1" -addext "$2" \
        ${3:+-CA $3/tls.crt -CAkey $3/tls.key} -keyout "$1/tls.key" -out "$1/tls.crt" 2>/dev/null
      if [ -n "$3" ]; then cat "$3/tls.crt" >> "$1/tls.crt"; fi
      cp root/tls.crt "$1/ca.crt"
    }
    certify root basicConstraints=CA:true
    certify middle basicConstraints=CA:true root
    certify listener extendedKeyUsage=serverAuth,clientAuth middle
    certify caller extendedKeyUsage=serverAuth,clientAuth middle
    certify only_a_server extendedKeyUsage=serverAuth middle
    certify made_by_a_member extendedKeyUsage=serverAuth,clientAuth caller)";
  // NOLINTNEXTLINE(cert-env33-c, bugprone-command-processor, concurrency-mt-unsafe)
  ASSERT_EQ(std::system(script.c_str()), 0) << "it takes the openssl program";
  const auto options_of = [&](const char* host) {
    auto options = cluster_.options();
    options.credentials += std::string("/") + host;
    return options;
  };
  const auto listener = Node::start({.threads = 1, .hosts = options_of("listener")}).unwrap();
  listener.listen(address_).unwrap();
  listener.expose("puppet", listener.spawn<Puppet>().unwrap()).unwrap();
  EXPECT_EQ(ask_with(options_of("caller")).unwrap(), 2);
  for (const auto* host : {"only_a_server", "made_by_a_member"}) {
    EXPECT_TRUE(fails_with(ask_with(options_of(host)), ErrorKind::refused, "alert")) << host;
  }
}

// Python waits in slices, each of which a slow resolver would use up.
TEST_F(Strangers, HostThatHasAnsweredIsNotResolvedAgain) {
  serve();
  const auto caller = Node::start({.threads = 1, .hosts = cluster_.options()}).unwrap();
  names_resolved = 0;
  for (int count = 0; count < 2; ++count) {
    caller.lookup<AnyRef>(address_, "puppet", 60s).unwrap();
    EXPECT_EQ(names_resolved, 1);
  }
}

TEST_F(Strangers, ThatStallOrTalkNonsenseAreFewAndDelayNoMember) {
  serve();
  constexpr auto kKept = detail::hosts::TlsListener::kMaxCallers;
  std::vector<detail::Fd> stalled;
  while (stalled.size() < kKept + 20) {
    stalled.push_back(dial());
    ::send(stalled.back().get(), "\x16\x03\x01", stalled.size() % 4, MSG_NOSIGNAL);
  }
  EXPECT_TRUE(comes_to(stalled[19], POLLRDHUP));
  EXPECT_THAT(log(), ::testing::IsEmpty()) << "it was pushed out before its time was up";

  const auto babbler = dial();
  const std::string_view nonsense = "GET / HTTP/1.1\r\n\r\n";
  ::send(babbler.get(), nonsense.begin(), nonsense.size(), MSG_NOSIGNAL);
  EXPECT_TRUE(comes_to(babbler, POLLRDHUP));
  EXPECT_EQ(ask_with(cluster_.options()).unwrap(), 2);
  if (scaled(0, 1) == 0) return;
  EXPECT_TRUE(comes_to(stalled.back(), POLLRDHUP));
  EXPECT_TRUE(logs("the handshake was not over in 5 s"));
}

TEST_F(Strangers, OfAnotherProtocolVersionAreRefusedWithBothNamed) {
  const auto network = detail::hosts::NetworkThread::create().unwrap();
  const auto credentials = tls::Credentials::load(cluster_.folder()).unwrap();
  detail::hosts::TlsListener newer(
      {.runtime = detail::NodeAccess::core(node()),
       .network = *network,
       .credentials = credentials,
       .own = {.version = 99, .node = 1},
       .on_tls_peer = [](const detail::hosts::TlsPeer& /*tls_peer*/) {}});
  newer.add(tls::listen(address_).unwrap());
  network->start().unwrap();
  EXPECT_TRUE(fails_with(ask_with(cluster_.options()), ErrorKind::refused,
                         "speaks protocol version 99 and this node version 7"));
  network->timers().soon([&] {
    newer.close();
    network->quit();
  });
  network->join();
}

TEST_F(Strangers, BadOrAbsentAddressIsExplained) {
  for (const auto* bad : {"tls:", "tls://", "tls://host", "tls://:1", "tls://a b:1", "tls://::1:1",
                          "tls://127.0.0.1:0", "tls://127.0.0.1:65536", "tls://127.0.0.1:1/"}) {
    EXPECT_TRUE(fails_with(node().listen(bad), ErrorKind::invalid_argument, bad));
    EXPECT_TRUE(fails_with(node().lookup<AnyRef>(bad, "x", 60s), ErrorKind::invalid_argument, bad));
  }
  EXPECT_TRUE(fails_with(node().lookup<AnyRef>(address_, "puppet", 5ms), ErrorKind::timed_out,
                         "nobody listens at 127."));
  serve();
  EXPECT_TRUE(fails_with(node().listen(address_), ErrorKind::invalid_argument, "is taken"));
  EXPECT_TRUE(fails_with(Node::start({.hosts = {.lost_after = 1ms}}), ErrorKind::invalid_argument,
                         "100 ms or more"));
}

TEST_F(Strangers, FindCredentialsPrivateAndCannotHaveThemReplaced) {
  namespace fs = std::filesystem;
  const auto folder = cluster_.folder() + "/inner";
  make_credentials(folder).unwrap();
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  for (const auto& file : fs::directory_iterator(folder)) {
    EXPECT_EQ(file.status().permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }

  const auto listen = [&] {
    return Node::start({.threads = 1, .hosts = {.credentials = folder}})->listen(address_);
  };
  fs::permissions(folder + "/tls.key", fs::perms::others_read, fs::perm_options::add);
  EXPECT_TRUE(fails_with(listen(), ErrorKind::invalid_argument, "give it mode 600"));
  fs::copy_file(cluster_.folder() + "/tls.key", folder + "/tls.key",
                fs::copy_options::overwrite_existing);
  EXPECT_TRUE(fails_with(listen(), ErrorKind::invalid_argument, "tls.key\": key values mismatch"));

  fs::remove(folder + "/ca.crt");
  EXPECT_TRUE(
      fails_with(make_credentials(folder), ErrorKind::invalid_argument, "tls.crt\" exists"));
  EXPECT_TRUE(fails_with(listen(), ErrorKind::invalid_argument, "ca.crt"));
}

}  // namespace
}  // namespace baton::test
