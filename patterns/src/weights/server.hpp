#pragma once

#include <chrono>

#include "baton/weights.hpp"

namespace baton::detail {

/// The actor behind every `WeightsPublisher`. It numbers the versions, so that the numbers go on
/// through a publisher's restart, and a version reaches it in one message or not at all.
class WeightsServer {
 public:
  struct Publish {
    WeightsVersion version;
    std::chrono::nanoseconds timeout;  ///< For room in the pool.
  };
  struct MeasureLag {
    std::vector<std::uint64_t> numbers;
  };
  struct TotalLag {};

  static constexpr bool kIsInternal = true;
  using Accepts = Messages<Publish, MeasureLag, TotalLag>;

  WeightsServer(Watch<WeightsVersion> versions, std::uint64_t first_version)
      : versions_(std::move(versions)), latest_(first_version - 1) {}

  void on_start(Context& context) { ContextAccess::mark_as_server(context); }

  Result<std::uint64_t> handle(Publish request, Context& context);
  Result<PolicyLag> handle(const MeasureLag& request);
  [[nodiscard]] PolicyLag handle(TotalLag /*request*/) const { return total_; }

 private:
  Watch<WeightsVersion> versions_;  // Its receiver keeps it open while there is no reader.
  std::uint64_t latest_;
  PolicyLag total_;
};

BATON_MESSAGE_NAMED(WeightsServer::Publish, "baton.weights.Publish", version, timeout)
BATON_MESSAGE_NAMED(WeightsServer::MeasureLag, "baton.weights.MeasureLag", numbers)
BATON_MESSAGE_NAMED(WeightsServer::TotalLag, "baton.weights.TotalLag")

}  // namespace baton::detail
