#include "actors/src/pipeline/member.hpp"

namespace baton::detail::pipeline {
namespace {

class RelayMember final : public Member {
 public:
  explicit RelayMember(std::unique_ptr<Relay> role) : role_(std::move(role)) {}

 private:
  Result<void> prepare(Contact& /*contact*/, Context& context) override {
    monitor(config().route, context);
    return {};
  }

  Result<void> work(Envelope& envelope, Context& context) override {
    if (envelope.type() != wire_id<Route>()) {
      return role_->relay(envelope, config().route, context);
    }
    config().route = BATON_TRY(open<Route>(envelope));
    monitor(config().route, context);
    answer(envelope.responder, std::monostate{});
    return {};
  }

  [[nodiscard]] bool sends_to(const AnyRef& actor) const override {
    return config().route.leads_to(actor);
  }

  std::unique_ptr<Relay> role_;
};

}  // namespace

Result<std::unique_ptr<Behavior>> behavior_of(std::unique_ptr<Relay> role) {
  return std::unique_ptr<Behavior>(std::make_unique<RelayMember>(std::move(role)));
}

}  // namespace baton::detail::pipeline
