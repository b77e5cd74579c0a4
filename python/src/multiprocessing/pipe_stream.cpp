#include "python/src/multiprocessing/pipe_stream.hpp"

#include <endian.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>

namespace baton::python::mp {
namespace {

/// The kernel writes a message of up to this size, with its header, whole or not at all.
constexpr std::size_t kWholeBytes = PIPE_BUF - sizeof(std::int32_t);
constexpr int kLookEveryMs = 100;
/// In the place of a size: one of 64 bits follows.
constexpr std::uint32_t kLongSize = 0xffff'ffff;

[[noreturn]] void raise(PyObject* type, const std::string& text) {
  PyErr_SetObject(type, to_str(text).ptr());
  throw nb::python_error();
}

void run_signal_handlers() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Makes a system call without the GIL, and again if a signal has interrupted it.
template <class Call>
std::size_t retried(Call call) {
  while (true) {
    const auto [result, error] = without_gil([&] {
      const ssize_t returned = call();
      return std::pair(returned, errno);
    });
    if (result >= 0) return static_cast<std::size_t>(result);
    if (error != EINTR) {
      errno = error;
      PyErr_SetFromErrno(PyExc_OSError);
      throw nb::python_error();
    }
    run_signal_handlers();
  }
}

bool is_readable(int descriptor, int milliseconds) {
  pollfd entry{.fd = descriptor, .events = POLLIN, .revents = 0};
  return retried([&] { return ::poll(&entry, 1, milliseconds); }) != 0;
}

template <class Call>
auto in_turn(PipeTurn& turn, Call call) {
  turn.take(Timeout::never());
  try {
    auto result = call();
    turn.release();
    return result;
  } catch (const std::exception&) {
    turn.release();
    throw;
  }
}

iovec part_of(std::span<const std::byte> bytes) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): `writev` only reads it.
  return {.iov_base = const_cast<std::byte*>(bytes.data()), .iov_len = bytes.size()};
}

void skip(std::span<iovec> parts, std::size_t bytes) {
  for (iovec& part : parts) {
    const auto skipped = std::min(bytes, part.iov_len);
    part = {.iov_base = static_cast<char*>(part.iov_base) + skipped,
            .iov_len = part.iov_len - skipped};
    bytes -= skipped;
  }
}

template <class Number>
std::span<char> bytes_of(Number& number) {
  return {reinterpret_cast<char*>(&number), sizeof(number)};
}

PipeStream::Shared& shared_in(const Region& region) {
  if (region.bytes().size() < sizeof(PipeStream::Shared)) {
    throw nb::value_error("the shared memory is too small");
  }
  return *reinterpret_cast<PipeStream::Shared*>(region.bytes().data());
}

}  // namespace

bool PipeTurn::take(Timeout timeout) {
  std::optional<std::string> dead;
  if (!lock_.seize(timeout, dead)) return false;
  if (!shared_.is_midway) return true;
  auto& culprit = shared_.culprit;
  if (dead && culprit.front() == 0) dead->copy(culprit.data(), culprit.size() - 1);
  const std::string name(culprit.data(), ::strnlen(culprit.data(), culprit.size()));
  release();
  raise(PyExc_BrokenPipeError,
        fmt::format("{} while it was {} a message, so the pipe is out of step: make a new one, or "
                    "use a Queue, which no death breaks",
                    name.empty() ? "a call failed" : name + " died", verb_));
}

PipeStream::PipeStream(const Region& region) : PipeStream(shared_in(region)) {}

void PipeStream::write(int descriptor, std::span<const std::byte> prefix,
                       std::span<const std::byte> body) {
  const std::size_t size = prefix.size() + body.size();
  const bool is_long = size > INT32_MAX;
  const std::array<std::uint32_t, 3> words = {
      htobe32(is_long ? kLongSize : static_cast<std::uint32_t>(size)),
      htobe32(static_cast<std::uint32_t>(size >> 32)), htobe32(static_cast<std::uint32_t>(size))};
  const auto header = std::as_bytes(std::span(words).first(is_long ? words.size() : 1));
  std::array parts = {part_of(header), part_of(prefix), part_of(body)};

  in_turn(writing_, [&] {
    writing_.set_midway(size > kWholeBytes);
    for (std::size_t left = header.size() + size;;) {
      const auto written =
          retried([&] { return ::writev(descriptor, parts.data(), parts.size()); });
      left -= written;
      if (left == 0) break;
      skip(parts, written);
      run_signal_handlers();
    }
    writing_.set_midway(false);
    return true;
  });
}

nb::object PipeStream::read(int descriptor, std::uint64_t most,
                            detail::FunctionRef<nb::object(const nb::bytes&)> then) {
  return in_turn(reading_, [&]() -> nb::object {
    std::uint32_t header = 0;
    read_exactly(descriptor, bytes_of(header));
    reading_.set_midway(true);
    std::uint64_t size = be32toh(header);
    if (size == kLongSize) {
      read_exactly(descriptor, bytes_of(size));
      size = be64toh(size);
    }
    if (size > most) return nb::none();
    auto message =
        nb::steal<nb::bytes>(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
    if (!message.is_valid()) throw nb::python_error();
    read_exactly(descriptor, {PyBytes_AS_STRING(message.ptr()), size});
    reading_.set_midway(false);
    return then(message);
  });
}

void PipeStream::read_exactly(int descriptor, std::span<char> out) {
  const bool may_be_unfinished = out.size() > kWholeBytes;
  for (auto rest = out; !rest.empty();) {
    if (may_be_unfinished) await_rest(descriptor);
    const auto count = retried([&] { return ::read(descriptor, rest.data(), rest.size()); });
    rest = rest.subspan(count);
    if (count != 0) continue;
    if (may_be_unfinished) check_writer();
    if (rest.size() != out.size()) raise(PyExc_OSError, "got end of file during message");
    PyErr_SetNone(PyExc_EOFError);
    throw nb::python_error();
  }
}

void PipeStream::await_rest(int descriptor) {
  while (!is_readable(descriptor, kLookEveryMs)) {
    run_signal_handlers();
    try {
      check_writer();
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_BrokenPipeError) || !is_readable(descriptor, 0)) throw;
    }
  }
}

void PipeStream::check_writer() {
  if (writing_.take(detail::kNoWait)) writing_.release();
}

}  // namespace baton::python::mp
