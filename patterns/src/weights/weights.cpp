#include "baton/weights.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "patterns/src/weights/server.hpp"

namespace baton {
namespace detail {
namespace {

struct SentPublisher {
  ActorRef<WeightsServer> server;
};
BATON_MESSAGE_NAMED(SentPublisher, Codec<WeightsPublisher>::name(), server)

struct SentReader {
  WatchReceiver<WeightsVersion> versions;
};
BATON_MESSAGE_NAMED(SentReader, Codec<WeightsReader>::name(), versions)

}  // namespace

void Codec<WeightsPublisher>::write(const Writer& writer, const WeightsPublisher& publisher) {
  Codec<SentPublisher>::write(writer, {publisher.server_});
}

Result<WeightsPublisher> Codec<WeightsPublisher>::read(const Reader& reader) {
  return WeightsPublisher(BATON_TRY(Codec<SentPublisher>::read(reader)).server);
}

void Codec<WeightsReader>::write(const Writer& writer, const WeightsReader& weights) {
  Codec<SentReader>::write(writer, {weights.versions_});
}

Result<WeightsReader> Codec<WeightsReader>::read(const Reader& reader) {
  return WeightsReader(BATON_TRY(Codec<SentReader>::read(reader)).versions);
}

}  // namespace detail

Result<Weights> Weights::create(const Node& node, const WeightsOptions& options) {
  if (options.first_version == 0 || options.first_version > WeightsOptions::kMaxFirstVersion) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("first_version is from 1 to 2^62, not {}", options.first_version));
  }
  const auto versions = BATON_TRY(node.watch(WeightsVersion{}));
  auto server = BATON_TRY(node.spawn<detail::WeightsServer>(
      {.name = options.name, .dedicated_thread = true}, versions, options.first_version));
  return Weights{WeightsPublisher(std::move(server)), WeightsReader(versions.receiver)};
}

Future<std::uint64_t> WeightsPublisher::publish(std::map<std::string, Tensor> tensors,
                                                PublishOptions options) const {
  WeightsVersion version{.tensors = std::move(tensors), .metadata = std::move(options.metadata)};
  return server_.ask(detail::WeightsServer::Publish{std::move(version), options.timeout.length()},
                     options.timeout);
}

Future<PolicyLag> WeightsPublisher::measure_lag(std::vector<std::uint64_t> numbers,
                                                Timeout timeout) const {
  return server_.ask(detail::WeightsServer::MeasureLag{std::move(numbers)}, timeout);
}

Future<PolicyLag> WeightsPublisher::total_lag(Timeout timeout) const {
  return server_.ask(detail::WeightsServer::TotalLag{}, timeout);
}

Result<WeightsVersion> WeightsReader::wait_for(std::uint64_t number, Timeout timeout) {
  number = std::max<std::uint64_t>(number, 1);
  // On a copy, so that what a failed wait has passed over is still new to `poll`.
  auto versions = versions_;
  auto version = versions.wait_for(
      [&](const WeightsVersion& latest) { return latest.number >= number; }, timeout);
  if (version.is_err()) {
    return version.error().context(fmt::format("waiting for version {} of the weights", number));
  }
  versions_ = std::move(versions);
  given_ = version->number;
  return version;
}

Result<std::optional<WeightsVersion>> WeightsReader::poll() {
  if (given_ != 0 && !versions_.has_changed().unwrap_or(false)) return std::nullopt;
  auto version = versions_.get(std::chrono::seconds(0));
  if (version.is_err()) {
    const ErrorKind kind = version.error().kind();
    const bool is_on_its_way = kind == ErrorKind::timed_out || kind == ErrorKind::would_block;
    if (is_on_its_way) return std::nullopt;
    return std::move(version).error();
  }
  if (version->number <= given_) return std::nullopt;
  given_ = version->number;
  return *std::move(version);
}

}  // namespace baton
