#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "testing/src/line.hpp"
#include "testing/src/resources.hpp"

namespace baton::detail {

class ChildProcess;

/// The processes or threads of a `testing::Ranks`, and the test's line to each.
class Crew {
 public:
  /// A rank that ended other than as it was told to.
  struct Casualty {
    int rank = 0;
    std::string text;
  };

  static Result<std::unique_ptr<Crew>> start(int size, testing::Placement placement);

  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { dismiss(); }

  [[nodiscard]] const Line& line(int rank) const { return members_[rank].line; }

  /// The ranks whose lines have a note or have closed. Empty if `deadline` passes first.
  [[nodiscard]] std::vector<int> await_news(Deadline deadline) const;

  /// For a rank whose line has closed: how it ended. Its line is not heard from again.
  std::string bury(int rank);

  /// Ends every rank: `dismiss` lets idle ones leave by themselves, and `kill` does not.
  std::vector<Casualty> dismiss() { return end(false); }
  std::vector<Casualty> kill() { return end(true); }

 private:
  struct Member {
    Line line;
    bool buried = false;
    std::shared_ptr<ChildProcess> process;
    std::thread thread;
    std::future<void> thread_ended;
  };

  static Result<Member> start_member(testing::Placement placement);
  std::vector<Casualty> end(bool at_once);

  std::vector<Member> members_;
  std::optional<Exemption> exemption_;
};

}  // namespace baton::detail
