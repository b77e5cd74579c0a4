#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <atomic>
#include <optional>
#include <span>
#include <string_view>

#include "python/src/multiprocessing/handles.hpp"
#include "python/src/multiprocessing/locks/mutex.hpp"

namespace baton::python::mp {

/// The right to write to a pipe, or to read from it. It is *torn* for good once a message is left
/// half done.
class PipeTurn {
 public:
  /// All zeros at first.
  struct Shared {
    Mutex::Shared lock;
    std::atomic<bool> is_midway;
    std::array<char, 128> culprit;  ///< Under the lock.
  };

  PipeTurn(Shared& shared, std::string_view verb)
      : shared_(shared), lock_(shared.lock, true), verb_(verb) {}

  /// False if time runs out. Raises `BrokenPipeError` if it is torn.
  bool take(Timeout timeout);
  void release() { lock_.release(); }
  void set_midway(bool is_midway) noexcept { shared_.is_midway = is_midway; }
  [[nodiscard]] bool is_held() const noexcept { return lock_.is_held(); }

 private:
  Shared& shared_;
  Mutex lock_;
  std::string_view verb_;
};

/// One direction of a pipe: messages in the standard library's framing, which stay whole with
/// several writers or readers, and with deaths. All of it needs the GIL, lets go of it to wait, and
/// raises what the standard `Connection` does.
class PipeStream {
 public:
  struct Shared {
    PipeTurn::Shared writing;
    PipeTurn::Shared reading;
  };

  /// `region` has to outlive it.
  explicit PipeStream(const Region& region);

  /// One message, of `prefix` and then `body`.
  void write(int descriptor, std::span<const std::byte> prefix, std::span<const std::byte> body);
  /// None if the message has more than `most` bytes. `then` is given any other message before the
  /// next reader has its turn, and makes the result.
  nb::object read(int descriptor, std::uint64_t most,
                  detail::FunctionRef<nb::object(const nb::bytes&)> then);

  [[nodiscard]] bool has_reader() const noexcept { return reading_.is_held(); }

 private:
  explicit PipeStream(Shared& shared)
      : writing_(shared.writing, "sending"), reading_(shared.reading, "receiving") {}

  void read_exactly(int descriptor, std::span<char> out);
  void await_rest(int descriptor);
  void check_writer();

  PipeTurn writing_;
  PipeTurn reading_;
};

}  // namespace baton::python::mp
