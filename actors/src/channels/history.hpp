#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "actors/src/channels/ends.hpp"
#include "baton/detail/channel_cursor.hpp"

namespace baton::detail::channels {

/// The last messages of a watch or a broadcast that one node has, in the order of their numbers.
/// All of it is thread-safe.
class History {
 public:
  struct Entry {
    std::uint64_t number = 0;
    SharedEnvelope message;
  };

  struct Found {
    Entry entry;          ///< Without a message if there is none.
    bool closed = false;  ///< No more will be added.
  };

  History(Messaging& messaging, std::uint32_t capacity)
      : runtime_(messaging.runtime.shared_from_this()),
        messaging_(messaging),
        capacity_(capacity) {}

  [[nodiscard]] Runtime& runtime() const noexcept { return *runtime_; }
  [[nodiscard]] Messaging& messaging() const noexcept { return messaging_; }

  /// Gives it the next number, unless it has one. Does nothing after `close`.
  void add(EnvelopePtr envelope, std::optional<std::uint64_t> number = std::nullopt);
  /// With why the stream is cut off, if it is, for receivers here and in other nodes.
  void close(std::string cut = {}, std::string cut_downstream = {});
  /// These two are for after that.
  [[nodiscard]] Error end_error();
  [[nodiscard]] std::string cut_downstream();
  void clear();
  /// Wakes `waker` once, after the next `add` or `close`.
  void on_change(std::shared_ptr<Waker> waker);
  void remove_waker(const Waker& waker) { changed_.remove(waker); }
  /// Whether `await` would return at once.
  [[nodiscard]] bool has_news(std::uint64_t number);

  /// The first whose number is at least `number`.
  [[nodiscard]] Found find(std::uint64_t number);
  /// Waits for that. `closed` if there will be none.
  Result<Entry> await(std::uint64_t number, Patience patience);
  /// One more than the last number.
  [[nodiscard]] std::uint64_t end();

 private:
  std::shared_ptr<Runtime> runtime_;
  Messaging& messaging_;
  std::uint32_t capacity_;
  Notifier changed_;

  std::mutex mutex_;
  std::deque<Entry> entries_;
  std::uint64_t end_ = 0;
  bool closed_ = false;
  std::string cut_;
  std::string cut_downstream_;
};

}  // namespace baton::detail::channels
