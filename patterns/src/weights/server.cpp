#include "patterns/src/weights/server.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "patterns/src/weights/metadata_keys.hpp"
#include "patterns/src/weights/ties.hpp"

namespace baton::detail {
namespace {

/// Left outside a pool, a tensor would be copied for each reader.
Result<void> move_to_pool(std::map<std::string, Tensor>& tensors, const Node& node,
                          Timeout timeout) {
  const auto start = std::chrono::steady_clock::now();
  std::map<weights::TieKey, Tensor> copies;
  for (auto& [name, tensor] : tensors) {
    if (is_in_pool(tensor)) continue;
    const auto [copy, is_new] = copies.try_emplace(weights::tie_key_of(tensor));
    if (is_new) {
      const Timeout left = timeout.length() - (std::chrono::steady_clock::now() - start);
      copy->second = BATON_TRY(node.copy_of(tensor, timeout.is_never() ? timeout : left)).freeze();
    }
    tensor = copy->second;
  }
  return {};
}

void add_lag(PolicyLag& total, const PolicyLag& more) {
  if (more.count == 0) return;
  total.count += more.count;
  total.mean +=
      (more.mean - total.mean) * static_cast<double>(more.count) / static_cast<double>(total.count);
  total.max = std::max(total.max, more.max);
}

}  // namespace

Result<std::uint64_t> WeightsServer::handle(Publish request, Context& context) {
  WeightsVersion& version = request.version;
  // Python's nested state may be all numbers and text, as an optimizer's is before its first step.
  if (version.tensors.empty() && !version.metadata.contains(weights::kStructureKey)) {
    return Error(ErrorKind::invalid_argument, "a version of weights needs at least one tensor");
  }
  version.number = latest_ + 1;
  BATON_TRY(move_to_pool(version.tensors, context.node(), request.timeout));
  // One from this process has not been encoded yet, and past a limit would reach no other.
  BATON_TRY(transcode([&](const Writer& writer) { Codec<WeightsVersion>::write(writer, version); },
                      [] {}, [](const Reader& /*unread*/) {}));
  BATON_TRY(versions_.sender.send(std::move(version)));
  return ++latest_;
}

Result<PolicyLag> WeightsServer::handle(const MeasureLag& request) {
  PolicyLag lag{.count = request.numbers.size()};
  for (const std::uint64_t number : request.numbers) {
    if (number > latest_) {
      return Error(
          ErrorKind::invalid_argument,
          fmt::format("version {} has not been published: the latest is {}", number, latest_));
    }
    lag.mean += static_cast<double>(latest_ - number);
    lag.max = std::max(lag.max, latest_ - number);
  }
  if (lag.count != 0) lag.mean /= static_cast<double>(lag.count);
  add_lag(total_, lag);
  return lag;
}

}  // namespace baton::detail
