#include "baton/detail/fd.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

namespace baton::detail {

Fd::~Fd() {
  if (fd_ < 0 || generation_.inherited()) return;
  DescriptorTable table;
  table.remove(fd_);
  ::close(fd_);
}

void Fd::spare_at_fork() const {
  if (get() >= 0) DescriptorTable().spare(fd_);
}

Fd Fd::take_spared() const {
  DescriptorTable table;
  return fd_ >= 0 && table.is_spared(fd_) ? Fd(table, fd_) : Fd();
}

Result<EventFd> EventFd::create() {
  return EventFd(BATON_TRY(
      Fd::open("create an eventfd", [] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })));
}

void EventFd::set() const noexcept { ::eventfd_write(fd_.get(), 1); }

void EventFd::clear() const noexcept {
  eventfd_t count = 0;
  ::eventfd_read(fd_.get(), &count);
}

}  // namespace baton::detail
