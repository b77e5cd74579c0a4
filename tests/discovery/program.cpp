// The other program. Spawned by a node, it hosts a clerk. Started by a test, it is nobody's child
// as far as Baton knows, and answers each line of its input with "ok", a value or an error.

#include <grp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <baton/host.hpp>
#include <csignal>
#include <fstream>
#include <iostream>
#include <mutex>
#include <optional>
#include <sstream>

#include "baton/detail/text.hpp"
#include "tests/discovery/clerk.hpp"
#include "transport/src/peer/packet.hpp"

namespace baton::test {
namespace {

void check(bool succeeded, const char* action) {
  if (!succeeded) throw detail::system_error(action, errno);
}

void write_file(const char* path, const std::string& text) {
  check(static_cast<bool>(std::ofstream(path) << text << std::flush), path);
}

/// Goes on as process 1 of new PID and network namespaces. The original only waits for it.
void isolate() {
  const auto user = std::to_string(::geteuid());
  const bool is_root = ::geteuid() == 0;
  check(::unshare(CLONE_NEWPID | CLONE_NEWNET | (is_root ? 0 : CLONE_NEWUSER)) == 0, "unshare");
  if (!is_root) write_file("/proc/self/uid_map", user + " " + user + " 1");
  const pid_t inner = ::fork();
  check(inner >= 0, "fork");
  if (inner == 0) return check(::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "prctl");
  ::waitpid(inner, nullptr, 0);
  ::_exit(0);
}

void become(uid_t user) {
  check(::setgroups(0, nullptr) == 0 && ::setgid(user) == 0 && ::setuid(user) == 0, "change user");
  check(::prctl(PR_SET_DUMPABLE, 1) == 0, "prctl");  // As if it had been started by that user.
}

void limit_descriptors(rlim_t count) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = count;
  check(::setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
}

// No node would name another user's abstract socket, so these two stand in for a stranger's.

detail::Socket abstract_socket(const std::string& name, decltype(::bind)* attach) {
  auto fd = detail::Fd::open("create a socket", [] {
              return ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
            }).unwrap();
  sockaddr_un address{.sun_family = AF_UNIX};
  std::ranges::copy(name, address.sun_path + 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  check(attach(fd.get(), reinterpret_cast<sockaddr*>(&address), size) == 0, "use an address");
  return detail::Socket(std::move(fd));
}

std::string call_at(const std::string& name) {
  const auto socket =
      abstract_socket(name, [](int fd, const sockaddr* address, socklen_t size) noexcept {
        return ::connect(fd, address, size);
      });
  static_cast<void>(detail::send_packet(socket, {}));
  check(socket.wait_readable(detail::Clock::now() + kLong), "wait for an answer");
  const auto answer = detail::peek_packet(socket).unwrap().value();
  return std::to_string(answer.descriptors.size()) + " descriptors: " + answer.text;
}

class Script {
 public:
  std::string run(const std::string& line) {
    std::istringstream words(line);
    std::string verb;
    std::string first;
    std::string second;
    words >> verb >> first >> second;
    if (auto value = report(verb, first)) return *value;
    if (!prepare(verb, first)) act(verb, first, second);
    return "ok";
  }

 private:
  bool prepare(const std::string& verb, const std::string& word) {
    if (verb == "isolate") {
      isolate();
    } else if (verb == "become") {
      become(static_cast<uid_t>(std::stoul(word)));
    } else if (verb == "trust") {
      options_.trusted_users.push_back(static_cast<uid_t>(std::stoul(word)));
    } else if (verb == "pose") {
      posing_ = abstract_socket(word, &::bind);
      check(::listen(posing_.fd().get(), SOMAXCONN) == 0, "listen");
    } else if (verb == "descriptors") {
      limit_descriptors(std::stoul(word));
    } else {
      return false;
    }
    return true;
  }

  void act(const std::string& verb, const std::string& first, const std::string& second) {
    if (verb == "listen") {
      node().listen(first).unwrap();
    } else if (verb == "expose") {
      node().expose(first, node().spawn<Clerk>(std::stof(second)).unwrap()).unwrap();
    } else if (verb == "withdraw") {
      node().withdraw(first);
    } else if (verb == "lookup") {
      clerk_ = node().lookup<ActorRef<Clerk>>(first, second, kLong).unwrap();
    } else if (verb == "hold") {
      held_ = clerk_->ask(Hold{filled(node(), std::stof(first)).freeze()});
    } else if (verb == "borrow") {
      borrowed_ = clerk_->ask(Make{1}).get(kLong).unwrap();
    } else if (verb == "import") {
      shared_ = node().import_tensor<SharedTensor>(from_hex(first), kLong).unwrap();
    } else if (verb == "write") {
      std::ranges::fill(shared_.span<float>().unwrap(), std::stof(first));
    } else if (verb == "unexport") {
      export_.reset();
    } else if (verb == "shutdown") {
      node().shutdown();
    } else if (verb == "exit") {
      ::_exit(0);
    } else {
      throw Error("no such verb: " + verb);
    }
  }

  std::optional<std::string> report(const std::string& verb, const std::string& word) {
    if (verb == "pid") return std::to_string(::getpid());
    if (verb == "call") return call_at(word);
    if (verb == "peers") return std::to_string(node().stats().peers);
    if (verb == "read") return text(sum(shared_));
    if (verb == "await") return text(held_->get(kLong).unwrap());
    if (verb == "join") return to_string(clerk_->join(kLong).unwrap());
    if (verb == "sum") {
      return text(clerk_->ask(filled(node(), std::stof(word)).freeze()).get(kLong).unwrap());
    }
    if (verb == "export") {
      shared_ = filled(node(), std::stof(word)).share();
      export_ = node().export_tensor(shared_).unwrap();
      return to_hex(export_->bytes());
    }
    if (verb != "log") return std::nullopt;
    const std::scoped_lock lock(mutex_);
    return log_;
  }

  static std::string text(float value) { return std::to_string(static_cast<int>(value)); }

  Node& node() {
    if (node_) return *node_;
    options_.on_log = [this](LogLevel, std::string_view line) {
      const std::scoped_lock lock(mutex_);
      log_.append(line).append("; ");
    };
    return node_.emplace(Node::start(options_).unwrap());
  }

  std::mutex mutex_;
  std::string log_;
  NodeOptions options_{.threads = 1};
  std::optional<Node> node_;
  std::optional<ActorRef<Clerk>> clerk_;
  std::optional<Future<float>> held_;
  std::optional<TensorExport> export_;
  SharedTensor shared_;
  Tensor borrowed_;
  detail::Socket posing_;
};

}  // namespace
}  // namespace baton::test

int main(int argc, char** argv) {
  if (const auto code = baton::host<baton::test::Clerk>(argc, argv)) return *code;
  baton::test::Script script;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << script.run(line) << std::endl;
    } catch (const baton::Error& error) {
      std::cout << error.kind() << ": " << error.message() << std::endl;
    }
  }
}
