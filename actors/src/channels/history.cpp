#include "actors/src/channels/history.hpp"

#include <algorithm>

namespace baton::detail::channels {
namespace {

/// An envelope that any number of threads may encode, or copy the object of.
class KeptEnvelope final : public Envelope {
 public:
  explicit KeptEnvelope(EnvelopePtr original) : original_(std::move(original)) {
    original_->credit = {};
  }

  [[nodiscard]] std::uint64_t type() const override { return original_->type(); }
  void* object(const void* tag) noexcept override { return original_->object(tag); }
  void write(const Writer& writer) override {
    const std::scoped_lock lock(mutex_);
    original_->write(writer);
  }

 private:
  std::mutex mutex_;  // Reading a frame changes it.
  EnvelopePtr original_;
};

}  // namespace

void History::add(EnvelopePtr envelope, std::optional<std::uint64_t> number) {
  SharedEnvelope message = std::make_shared<KeptEnvelope>(std::move(envelope));
  SharedEnvelope oldest;  // Destroyed unlocked, for it may hold ends of channels.
  {
    const std::scoped_lock lock(mutex_);
    if (closed_ || number.value_or(end_) < end_) return;
    if (entries_.size() == capacity_) {
      oldest = std::move(entries_.front().message);
      entries_.pop_front();
    }
    entries_.push_back({number.value_or(end_), std::move(message)});
    end_ = entries_.back().number + 1;
  }
  changed_.notify(runtime_->futex());
}

void History::close(std::string cut, std::string cut_downstream) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(closed_, true)) return;
    cut_ = std::move(cut);
    cut_downstream_ = std::move(cut_downstream);
  }
  changed_.notify(runtime_->futex());
}

Error History::end_error() {
  const std::scoped_lock lock(mutex_);
  return end_of_stream(cut_);
}

std::string History::cut_downstream() {
  const std::scoped_lock lock(mutex_);
  return cut_downstream_;
}

void History::on_change(std::shared_ptr<Waker> waker) {
  const std::scoped_lock lock(mutex_);
  if (!closed_) changed_.add(std::move(waker));
}

bool History::has_news(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  return closed_ || (!entries_.empty() && entries_.back().number >= number);
}

void History::clear() {
  std::deque<Entry> dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(entries_);
}

History::Found History::find(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::lower_bound(entries_, number, {}, &Entry::number);
  return {found == entries_.end() ? Entry{} : *found, closed_};
}

Result<History::Entry> History::await(std::uint64_t number, Patience patience) {
  Found found;
  BATON_TRY(await_message(*runtime_, changed_, patience, [&] {
    found = find(number);
    return found.entry.message || found.closed;
  }));
  if (!found.entry.message) return end_error();
  return std::move(found.entry);
}

std::uint64_t History::end() {
  const std::scoped_lock lock(mutex_);
  return end_;
}

}  // namespace baton::detail::channels
