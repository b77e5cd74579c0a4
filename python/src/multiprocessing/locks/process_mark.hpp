#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

// How shared memory names a process. All of it needs the GIL.

namespace baton::python::mp {

/// A process in one word, so that one instruction both takes a lock and says who has it. Beside the
/// pid it has the time at which the process started, since pids are used again. Never zero.
using ProcessMark = std::uint64_t;

/// It makes system calls only the first time.
ProcessMark own_mark();

/// True of a zombie too. False if that cannot be told, as from another PID namespace.
bool has_ended(ProcessMark process);

/// A process's name. Writers need no lock: a name that is half written is nobody's.
class SharedName {
 public:
  /// Writes this process's name, unless it is there.
  void write_own();
  /// `process "NAME" (pid N)`, or `process N` if this is not its name.
  [[nodiscard]] std::string describe(ProcessMark process) const;

 private:
  std::atomic<std::uint64_t> checksum_;  // A hash of the mark and the name.
  std::array<char, 56> name_;
};

}  // namespace baton::python::mp
