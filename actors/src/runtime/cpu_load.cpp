#include "actors/src/runtime/cpu_load.hpp"

#include <fcntl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <string_view>

namespace baton::detail {

CpuLoad::CpuLoad()
    : load_(Fd::open("read the load", [] { return ::open("/proc/loadavg", O_RDONLY | O_CLOEXEC); })
                .unwrap_or({})),
      online_(static_cast<unsigned>(::get_nprocs())) {}

bool CpuLoad::are_oversubscribed() const noexcept {
  std::array<char, 96> buffer{};
  const auto size = ::pread(load_.get(), buffer.data(), buffer.size(), 0);
  if (size <= 0) return false;

  // "0.52 0.58 0.59 3/176 27306": three threads can run now.
  std::string_view text(buffer.data(), static_cast<std::size_t>(size));
  text = text.substr(0, text.find('/'));
  text.remove_prefix(text.rfind(' ') + 1);
  unsigned runnable = 0;
  std::from_chars(text.data(), text.data() + text.size(), runnable);
  return runnable > online_;
}

}  // namespace baton::detail
