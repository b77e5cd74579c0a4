#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "actors/src/runtime/timers.hpp"
#include "baton/device.hpp"
#include "baton/down.hpp"

namespace baton::detail {

struct Messaging;
class Runtime;
class Target;

/// One edge of the graph in which a deadlock is a cycle.
struct Wait {
  /// The numbers travel, and never change.
  enum class Kind : std::uint8_t {
    room = 0,     ///< In the target's mailbox.
    reply = 1,    ///< From the target.
    end = 2,      ///< Of the target.
    memory = 3,   ///< In a pool. There is no target.
    forward = 4,  ///< The waiter only passes its mail on to the target.
    item = 5,     ///< From the target, a channel.
  };

  /// A cycle of waits that are all this old is a deadlock. Younger ones may never have met.
  static constexpr std::chrono::seconds kSettled{1};

  std::uint64_t waiter = 0;  ///< A mailbox's number, or zero for a thread that runs no actor.
  Kind kind{};
  ActorId target;
  std::string name;  ///< The target's.

  friend bool operator==(const Wait&, const Wait&) = default;
};

/// What comes between "waits for" and the target's name: "a reply from".
std::string_view awaited_phrase(Wait::Kind kind);

/// Who waits: an actor's number in its node, or a number for a thread that no mailbox has.
using Party = std::uint64_t;

/// The actor that the calling thread runs, or else that thread.
Party this_party() noexcept;
constexpr bool is_thread(Party party) noexcept { return (party >> 63) != 0; }

/// A block that a pool has no room for.
struct Allocation {
  std::uint64_t bytes = 0;
  Device device = cpu();
  bool in_slab = false;  ///< On a GPU, or pinned.
};

/// What a wait holds up.
enum class Blocks : std::uint8_t {
  thread,     ///< Or a handler that is a C++ coroutine.
  outbox,     ///< One queue of an actor's outbox.
  overdraft,  ///< An actor's next message, until a mailbox is back within its bound.
  coroutine,  ///< One of Python's, beside which others may run.
};

/// A wait as its own node knows it.
struct ListedWait {
  std::uint64_t id = 0;
  Party party = 0;
  Party thread = 0;  ///< Zero for a shared worker.
  /// In an actor that handles several messages at once, the id of the `Handling` that waits. Zero
  /// if the whole party does.
  std::uint64_t handling = 0;
  Wait::Kind kind{};
  Blocks blocks = Blocks::thread;
  std::shared_ptr<Target> target;
  Allocation allocation;
  Deadline since;  ///< When it began, or last made progress.
};

/// Lists a wait in its node, from `begin` until it ends or is destroyed. The waiter is
/// `this_party`. It takes a lock, so begin it only on the way to sleep.
class Waiting {
 public:
  /// Both do nothing once it has begun. During a `LongWait::Slice` they begin that wait instead.
  void begin(Wait::Kind kind, Target& target, Blocks blocks = Blocks::thread);
  void begin_for_memory(Messaging& messaging, const Allocation& allocation);

  /// Has it count as a new wait, because it has made progress. It seldom takes the lock.
  void renew() noexcept;
  void end() noexcept { entry_.reset(); }

 private:
  friend class Waits;

  struct Entry;
  struct Remove {
    void operator()(Entry* entry) const noexcept;
  };

  void enter(Messaging& messaging, ListedWait wait);

  std::unique_ptr<Entry, Remove> entry_;
};

/// Lists several short waits for one thing as one, for a caller that tries again after a timeout.
class LongWait {
 public:
  /// While one exists, the calling thread's waits are part of `whole`, or of what an outer slice
  /// is of.
  class Slice {
   public:
    Slice(LongWait& whole, bool is_last) noexcept;
    Slice(const Slice&) = delete;
    Slice& operator=(const Slice&) = delete;
    ~Slice();

   private:
    LongWait* outer_;
  };

  /// False if the calling thread will answer a timeout by trying again, and not read its error.
  [[nodiscard]] static bool is_timeout_final() noexcept;

  void end() noexcept { waiting_.end(); }

 private:
  friend Waiting;

  Waiting waiting_;
  bool is_last_ = false;
};

/// Looks into the waits that last.
class WaitExaminer {
 public:
  virtual ~WaitExaminer() = default;
  /// When to look at `wait`, or `kNever`. Any thread may ask.
  [[nodiscard]] virtual Deadline first_look(const ListedWait& wait) const = 0;
  [[nodiscard]] virtual Deadline next_look(const ListedWait& wait, Deadline now) const = 0;
  /// On the service thread.
  virtual void examine(const std::vector<ListedWait>& waits) = 0;
};

/// What the actors and threads of one node are waiting for.
class Waits {
 public:
  Waits(Runtime& runtime, WaitExaminer& examiner) : runtime_(runtime), examiner_(examiner) {}

  [[nodiscard]] std::vector<Wait> all();
  /// With a thread, those of any actor that it runs.
  [[nodiscard]] std::vector<ListedWait> of(Party party);
  [[nodiscard]] std::vector<ListedWait> of_kind(Wait::Kind kind);
  [[nodiscard]] std::optional<ListedWait> find(Party party, std::uint64_t id);
  /// When a wait for memory last ended.
  [[nodiscard]] Deadline last_allocated() const noexcept { return last_allocated_; }

  /// As `Waiting::renew`, for all of them.
  void renew(Party party);
  /// True the first time that it is called for a wait which is still listed.
  bool mark_reported(Party party, std::uint64_t id);
  /// Or else is over.
  [[nodiscard]] bool is_reported(Party party, std::uint64_t id);

  /// Examines those whose time has come. True if there were any.
  bool examine_due();

 private:
  friend Waiting;

  // These need the lock.
  void start(Waiting::Entry& entry, Deadline now);
  void arm(Deadline due);
  [[nodiscard]] Waiting::Entry* entry_of(Party party, std::uint64_t id);

  Runtime& runtime_;
  WaitExaminer& examiner_;
  std::mutex mutex_;
  std::unordered_multimap<Party, Waiting::Entry*> entries_;
  std::uint64_t last_id_ = 0;
  std::optional<Timers::Key> timer_;
  std::atomic<Deadline> last_allocated_{Deadline()};
};

}  // namespace baton::detail
