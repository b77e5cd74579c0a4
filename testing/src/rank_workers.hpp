#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "testing/src/rank_socket.hpp"
#include "testing/src/resources.hpp"

namespace baton::detail {

class ChildProcess;

/// The processes or threads of a `testing::Ranks`, and the test's socket to each.
class RankWorkers {
 public:
  /// A rank that ended other than as it was told to.
  struct AbnormalExit {
    int rank = 0;
    std::string text;
  };

  static Result<std::unique_ptr<RankWorkers>> start(int size, testing::Placement placement);

  RankWorkers() = default;
  RankWorkers(const RankWorkers&) = delete;
  RankWorkers& operator=(const RankWorkers&) = delete;
  ~RankWorkers() { stop(); }

  [[nodiscard]] const RankSocket& socket(int rank) const { return workers_[rank].socket; }

  /// The ranks whose sockets have a message or have closed. Empty if `deadline` passes first.
  [[nodiscard]] std::vector<int> await_readable(Deadline deadline) const;

  /// For a rank whose socket has closed: how it ended. Its socket is not heard from again.
  std::string reap(int rank);

  /// Ends every rank: `stop` lets idle ones leave by themselves, and `kill` does not.
  std::vector<AbnormalExit> stop() { return end(false); }
  std::vector<AbnormalExit> kill() { return end(true); }

 private:
  struct Worker {
    RankSocket socket;
    bool is_reaped = false;
    std::shared_ptr<ChildProcess> process;
    std::thread thread;
    std::future<void> thread_ended;
  };

  static Result<Worker> start_worker(testing::Placement placement);
  std::vector<AbnormalExit> end(bool at_once);

  std::vector<Worker> workers_;
  std::optional<Exemption> exemption_;
};

}  // namespace baton::detail
