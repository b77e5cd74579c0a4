#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "baton/supervisor.hpp"

// The untyped core of pools of actors.

namespace baton::detail {

inline constexpr std::uint32_t kMaxPoolSize = 4096;

/// The label of the list that answers an ask of all members. Each item is a message of its own.
inline constexpr std::string_view kRepliesLabel = "#replies";

/// A pool as it travels, which tells Python that it is more than a ref.
struct SentPool {
  AnyRef router;
};
BATON_MESSAGE_NAMED(SentPool, "baton.ActorPool", router)

/// A message for every member. It goes to the pool as any other does, and so keeps its place.
class ForAll final : public Envelope {
 public:
  static constexpr std::uint64_t kType = wire_id("baton.pool.ForAll");

  /// For a `DependentCall`, it wraps the message that is to come.
  static EnvelopePtr wrap(EnvelopePtr message);
  explicit ForAll(EnvelopePtr message) noexcept : message_(std::move(message)) {}

  [[nodiscard]] std::uint64_t type() const override { return kType; }
  void write(const Writer& writer) override;
  Result<void> consume(FunctionRef<void(Reader)> read) override;

 private:
  EnvelopePtr message_;
};

/// How to start the member of one rank. The pool adds the rank to `options`, and to their name.
struct MemberPlan {
  ChildOptions options;
  UniqueFunction<Launch(const SpawnOptions&)> make_launch;
};

struct PoolPlan {
  std::uint32_t max_restarts = 0;
  Timeout restart_period;
  /// Called by one thread at a time, which may block. It may throw.
  UniqueFunction<Result<MemberPlan>(std::uint32_t rank)> plan_member;
};

Result<AnyRef> start_pool(const Node& node, std::uint32_t size, PoolPlan plan);

/// By rank. In the pool's own node it is ready at once, even if the pool has ended.
Future<std::vector<AnyRef>> list_members(const AnyRef& pool);
/// Takes what that gives, and has messages to the members keep their order with those to `pool`.
Result<std::vector<AnyRef>> take_members(const AnyRef& pool, Future<std::vector<AnyRef>> listed,
                                         Timeout timeout);
Future<void> resize_pool(const AnyRef& pool, std::uint32_t size);

}  // namespace baton::detail
