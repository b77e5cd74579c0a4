#include "testing/src/stacks.hpp"

#include <elfutils/libdwfl.h>
#include <execinfo.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "baton/detail/names.hpp"
#include "baton/detail/text.hpp"
#include "baton/testing.hpp"
#include "testing/src/code_address.hpp"
#include "testing/src/resources.hpp"

namespace baton::detail {
namespace {

/// Ignored by default, so it does no harm if it arrives after the handler has gone.
constexpr int kSignal = SIGURG;
constexpr int kMaxFrames = 64;
/// The handler's, and the one by which the kernel returns from it.
constexpr int kHandlerFrames = 2;
constexpr std::chrono::seconds kTimeToAnswer{2};
constexpr std::size_t kMaxNameBytes = 200;

using Frames = std::vector<void*>;

/// Where one thread at a time leaves its stack. Whoever resets `thread` owns `frames`.
struct {
  std::atomic<pid_t> thread{0};
  std::atomic<int> depth{-1};
  std::array<void*, kMaxFrames> frames{};
} sample;

void leave_stack(int /*signal*/) {
  const int saved = errno;
  if (pid_t self = ::gettid(); sample.thread.compare_exchange_strong(self, 0)) {
    sample.depth = ::backtrace(sample.frames.data(), kMaxFrames);
  }
  errno = saved;
}

class Handler {
 public:
  Handler() {
    ::backtrace(sample.frames.data(), 1);  // The first call loads a library, which no handler may.
    // No SA_RESTART: ThreadSanitizer holds a signal back until the system call has returned.
    struct sigaction action{};
    action.sa_handler = leave_stack;
    ::sigaction(kSignal, &action, &previous_);
  }
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  ~Handler() { ::sigaction(kSignal, &previous_, nullptr); }

 private:
  struct sigaction previous_{};
};

/// Empty if the thread has ended, or does not take the signal.
Frames frames_of(pid_t thread) {
  sample.depth = -1;
  sample.thread = thread;
  const auto answered = [] { return sample.depth >= 0; };
  if (::tgkill(::getpid(), thread, kSignal) != 0 || !testing::eventually(answered, kTimeToAnswer)) {
    if (sample.thread.exchange(0) != 0 || !testing::eventually(answered)) return {};
  }
  const int depth = sample.depth;
  const auto frames =
      std::span(sample.frames).first(depth).subspan(std::min(depth, kHandlerFrames));
  Frames copy(frames.begin(), frames.end());  // Braces would list the two iterators.
  return copy;
}

struct Stack {
  Frames frames;
  std::string threads;
};

std::vector<Stack> distinct_stacks() {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  const Handler handler;

  auto threads = current_threads();
  std::ranges::partition(threads,
                         [](const Thread& thread) { return thread.name.starts_with("rank"); });
  std::vector<Stack> stacks;
  for (const auto& [id, name] : threads) {
    if (id == ::gettid()) continue;
    auto frames = frames_of(id);
    if (const auto same = std::ranges::find(stacks, frames, &Stack::frames); same != stacks.end()) {
      same->threads += ", " + detail::in_quotes(name);
    } else {
      stacks.push_back({std::move(frames), detail::in_quotes(name)});
    }
  }
  return stacks;
}

/// "function (module+0x1f00)". The function is "??" if the module has been stripped.
std::string describe_code(Dwfl* modules, const void* code) {
  const auto address = CodeAddress::of(code);
  if (!address) return fmt::format("?? ({})", code);
  const auto number = reinterpret_cast<Dwarf_Addr>(code);
  const char* symbol = ::dwfl_module_addrname(::dwfl_addrmodule(modules, number), number);
  std::string name = symbol == nullptr ? "??" : symbol;
  if (name.starts_with("_Z")) name = demangled(symbol);
  if (name.size() > kMaxNameBytes) name.replace(kMaxNameBytes, std::string::npos, "...");
  const auto file = address->module.substr(address->module.rfind('/') + 1);
  return fmt::format("{} ({}+{:#x})", name, file.empty() ? program_invocation_short_name : file,
                     address->offset);
}

}  // namespace

std::string stacks_of_other_threads() {
  // These read only local files, where `dwfl_standard_find_debuginfo` may ask a server.
  const Dwfl_Callbacks finders{.find_elf = ::dwfl_linux_proc_find_elf,
                               .find_debuginfo = ::dwfl_build_id_find_debuginfo};
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> modules(::dwfl_begin(&finders), ::dwfl_end);
  ::dwfl_linux_proc_report(modules.get(), ::getpid());
  ::dwfl_report_end(modules.get(), nullptr, nullptr);

  std::string text;
  for (const auto& [frames, threads] : distinct_stacks()) {
    text += fmt::format("\n  thread {}:{}", threads, frames.empty() ? " does not answer" : "");
    for (std::size_t index = 0; index < frames.size(); ++index) {
      // A return address may be just past the end of the function that made the call.
      const char* code = static_cast<const char*>(frames[index]) - (index == 0 ? 0 : 1);
      text += fmt::format("\n    #{} {}", index, describe_code(modules.get(), code));
    }
  }
  return text;
}

}  // namespace baton::detail
