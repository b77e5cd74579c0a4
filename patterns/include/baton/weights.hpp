#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "baton/safetensors.hpp"
#include "baton/watch.hpp"

// Numbered versions of a model's tensors, from publishers to any number of readers. Both ends can
// be copied, travel in messages and outlive each other. They depend only on the node that made
// them: once that has ended, publishing fails with `closed` and readers keep what had reached them.

namespace baton {

/// One publication. Its tensors stay valid and unchanged for as long as they are held.
struct WeightsVersion {
  std::uint64_t number = 0;
  std::map<std::string, Tensor> tensors;
  /// "baton.structure" tells Python how the tensors were nested. Drop it if you rename them.
  std::map<std::string, std::string> metadata;
};
BATON_MESSAGE_NAMED(WeightsVersion, "baton.WeightsVersion", number, tensors, metadata)

/// By how many versions the weights that made `count` samples were behind the latest.
struct PolicyLag {
  std::uint64_t count = 0;
  double mean = 0;
  std::uint64_t max = 0;
};
BATON_MESSAGE_NAMED(PolicyLag, "baton.PolicyLag", count, mean, max)

struct WeightsOptions {
  static constexpr std::uint64_t kMaxFirstVersion = std::uint64_t{1} << 62;

  /// For errors and the log.
  std::string name = "Weights";
  /// The number of the first version: from 1 to `kMaxFirstVersion`. Set it to resume a run.
  std::uint64_t first_version = 1;
};

struct PublishOptions {
  /// Goes with the version, and into its checkpoint.
  std::map<std::string, std::string> metadata;
  Timeout timeout = Timeout::never();
};

struct Weights;

namespace detail {
class WeightsServer;
struct WeightsAccess;
}  // namespace detail

/// Safe to use from any thread and handler. Each call is an `ActorRef::ask`, and its future fails
/// as that one's does. A call that has timed out may still take effect.
class WeightsPublisher {
 public:
  /// Makes `tensors` the latest version, and gives its number. It never waits for a reader. A
  /// tensor in a node's pool is not copied; any other is copied once, which may wait for room.
  /// Fails with `invalid_argument` if there is no tensor, or they are past a message's limits.
  Future<std::uint64_t> publish(std::map<std::string, Tensor> tensors,
                                PublishOptions options = {}) const;

  /// The lag of samples that were made with the versions `numbers`, which is added to `total_lag`.
  /// Fails with `invalid_argument`, and adds nothing, if one is yet to be published.
  Future<PolicyLag> measure_lag(std::vector<std::uint64_t> numbers,
                                Timeout timeout = Timeout::never()) const;

  /// Of all that any publisher has measured.
  Future<PolicyLag> total_lag(Timeout timeout = Timeout::never()) const;

 private:
  friend Weights;
  friend detail::Codec<WeightsPublisher>;
  explicit WeightsPublisher(ActorRef<detail::WeightsServer> server) noexcept
      : server_(std::move(server)) {}

  ActorRef<detail::WeightsServer> server_;
};

/// One thread uses it at a time: give each a copy. It copies no tensor.
class WeightsReader {
 public:
  /// The latest version that has reached this node. It waits only for the first, as `wait_for`.
  Result<WeightsVersion> latest(Timeout timeout = Timeout::never()) { return wait_for(1, timeout); }

  /// The latest version, once its number is at least `number`. Fails with `closed` if it is not
  /// and every publisher is gone, with `timed_out`, or with `would_block` on a shared worker.
  Result<WeightsVersion> wait_for(std::uint64_t number, Timeout timeout = Timeout::never());

  /// The latest version, unless this reader has given it before. It never waits, and costs next to
  /// nothing when there is none. A reader that arrives in another process has given none. That no
  /// publisher is left is no error here: `wait_for` reports it.
  Result<std::optional<WeightsVersion>> poll();

 private:
  friend Weights;
  friend detail::Codec<WeightsReader>;
  friend detail::WeightsAccess;
  explicit WeightsReader(WatchReceiver<WeightsVersion> versions) noexcept
      : versions_(std::move(versions)) {}

  WatchReceiver<WeightsVersion> versions_;  // Before the first, a version whose number is 0.
  std::uint64_t given_ = 0;
};

struct Weights {
  /// Starts an actor in `node` that numbers the versions and keeps the latest. Fails with
  /// `invalid_argument` for options that are out of range, and `closed` if `node` is.
  static Result<Weights> create(const Node& node, const WeightsOptions& options = {});

  WeightsPublisher publisher;
  WeightsReader reader;
};

/// Writes a safetensors file, whole or not at all, with the number as the metadata "baton.version".
/// Tied tensors are written under each name. Fails as `SafetensorsWriter` does.
Result<void> save_weights(const std::string& path, const WeightsVersion& version);

/// Reads any safetensors file into `node`'s pool. One without a number has the number 1. Fails as
/// `load_safetensors` does, and with `malformed` if its "baton.version" is no number.
/// Tensors that `save_weights` found tied are tied again. A later format is `unsupported`.
Result<WeightsVersion> load_weights(const std::string& path, const Node& node,
                                    const DeviceMap& devices = {{"", cpu()}});

namespace detail {

struct WeightsAccess {
  static const auto& versions(const WeightsReader& reader) noexcept { return reader.versions_; }
};

template <>
struct Codec<WeightsPublisher> {
  static constexpr bool kUnique = false;

  static std::string name() { return "baton.WeightsPublisher"; }
  static void write(const Writer& writer, const WeightsPublisher& publisher);
  static Result<WeightsPublisher> read(const Reader& reader);
};

template <>
struct Codec<WeightsReader> {
  static constexpr bool kUnique = false;

  static std::string name() { return "baton.WeightsReader"; }
  static void write(const Writer& writer, const WeightsReader& weights);
  static Result<WeightsReader> read(const Reader& reader);
};

}  // namespace detail
}  // namespace baton
