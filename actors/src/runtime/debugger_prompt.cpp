#include "actors/src/runtime/debugger_prompt.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "baton/detail/fd.hpp"

namespace baton::detail {
namespace {

using FileLock = struct flock;

FileLock prompt_lock(short type) noexcept {
  FileLock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = ::getsid(0);
  lock.l_len = 1;
  return lock;
}

}  // namespace

bool try_lock_prompt(int terminal) noexcept {
  auto lock = prompt_lock(F_WRLCK);
  // Where there are no such locks, a prompt out of turn is better than none.
  return ::fcntl(terminal, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

void unlock_prompt(int terminal) noexcept {
  auto lock = prompt_lock(F_UNLCK);
  ::fcntl(terminal, F_OFD_SETLK, &lock);
}

bool is_debugger_at_prompt() noexcept {
  const auto terminal = Fd::open("open the terminal", [] {
    return ::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
  });
  auto lock = prompt_lock(F_WRLCK);
  return terminal.is_ok() && ::fcntl(terminal->get(), F_OFD_GETLK, &lock) == 0 &&
         lock.l_type != F_UNLCK;
}

}  // namespace baton::detail
