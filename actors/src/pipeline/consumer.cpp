#include <algorithm>
#include <deque>
#include <map>

#include "actors/src/pipeline/member.hpp"

namespace baton::detail::pipeline {
namespace {

/// A receipt goes out for every half of the depth, so a producer whose window is full always has
/// one coming. A producer that keeps its items may run out of pool sooner than that, so it also
/// gets one whenever the consumer has caught up with its mailbox.
class ConsumerMember final : public Member, public Inlet {
 public:
  explicit ConsumerMember(std::unique_ptr<Consumer> role) : role_(std::move(role)) {}

 private:
  /// One producer's items, as far as they are for this replica.
  struct Stream {
    AnyRef receipts;
    std::uint64_t next = 0;
    std::uint64_t receipted = 0;
    std::optional<std::uint64_t> length;
    /// Those that came ahead of `next`. Without order, only the fact that they came.
    std::map<std::uint64_t, Delivery> early;

    [[nodiscard]] bool has_ended() const noexcept { return length && next >= *length; }
  };

  Result<void> prepare(Contact& /*contact*/, Context& context) override {
    const StageConfig& told = config();
    for (const AnyRef& receipts : told.receipts) {
      const auto first_goes_to = ticket_of(streams_.size(), 0) % told.replicas;
      streams_.push_back({.receipts = receipts,
                          .next = (told.replica + told.replicas - first_goes_to) % told.replicas});
      context.monitor(receipts);
      send_receipt(streams_.back(), context);
    }
    return {};
  }

  Result<void> work(Envelope& envelope, Context& context) override {
    const auto type = envelope.type();
    if (type == wire_id<Resume>()) {
      nudged_ = false;
      for (Stream& stream : streams_) send_receipt(stream, context);
      return {};
    }
    if (type == wire_id<EndOfStream>()) {
      const auto end = BATON_TRY(open<EndOfStream>(envelope));
      streams_.at(end.producer).length = end.length;
      return finish_if_done(context);
    }
    BATON_TRY(role_->consume(envelope, *this, context));
    return catch_up(*admitted_to_, context);
  }

  Turn admit(Ticket ticket) override {
    Stream& stream = streams_.at(producer_of(ticket));
    admitted_to_ = &stream;
    const auto sequence = sequence_of(ticket);
    if (sequence == stream.next) [[likely]] {
      stream.next += config().replicas;
      return Turn::now;
    }
    if (sequence < stream.next || !stream.early.try_emplace(sequence).second) return Turn::never;
    return config().ordered ? Turn::later : Turn::now;
  }

  void hold(Ticket ticket, Delivery delivery) override {
    admitted_to_->early[sequence_of(ticket)] = std::move(delivery);
  }

  /// Consumes the items whose turn has come.
  Result<void> catch_up(Stream& stream, Context& context) {
    while (true) {
      if (2 * (stream.next - stream.receipted) >= config().depth) send_receipt(stream, context);
      if (stream.early.empty() || stream.early.begin()->first != stream.next) break;
      const auto entry = stream.early.extract(stream.early.begin());
      if (entry.mapped()) BATON_TRY(entry.mapped()());
      stream.next += config().replicas;
    }
    if (config().lossless && stream.next != stream.receipted && !std::exchange(nudged_, true)) {
      resume(ContextAccess::actor(context));
    }
    return stream.has_ended() ? finish_if_done(context) : Result<void>();
  }

  void send_receipt(Stream& stream, Context& context) {
    if (std::exchange(stream.receipted, stream.next) == stream.next) return;
    tell(context, stream.receipts, Receipt(config().consumer, stream.next));
  }

  Result<void> finish_if_done(Context& context) {
    if (finished_ || !std::ranges::all_of(streams_, &Stream::has_ended)) return {};
    finished_ = true;
    auto result = BATON_TRY(role_->finish(context));
    tell(context, config().coordinator, Finished{config().member, std::move(result)});
    return {};
  }

  void leave() override { streams_.clear(); }

  [[nodiscard]] bool sends_to(const AnyRef& actor) const override {
    const auto& receipts = config().receipts;
    return actor == config().coordinator || std::ranges::find(receipts, actor) != receipts.end();
  }

  std::unique_ptr<Consumer> role_;
  std::deque<Stream> streams_;
  Stream* admitted_to_ = nullptr;
  bool nudged_ = false;
  bool finished_ = false;
};

}  // namespace

Result<std::unique_ptr<Behavior>> behavior_of(std::unique_ptr<Consumer> role) {
  return std::unique_ptr<Behavior>(std::make_unique<ConsumerMember>(std::move(role)));
}

}  // namespace baton::detail::pipeline
