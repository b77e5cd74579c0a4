#include "patterns/src/batching/joining.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <utility>

#include "patterns/src/batching/padding.hpp"
#include "patterns/src/batching/stacking.hpp"

namespace baton::detail::batching {
namespace {

/// Padding may take this much, and half of what the requests themselves do.
constexpr std::uint64_t kFreePaddingBytes = std::uint64_t{8} << 20;
constexpr std::uint64_t kMostListedBytes = kMaxMessageBytes / 4;
/// A larger request than `kFreePaddingBytes` may itself be what fills the pool, and every other
/// caller waits behind it.
constexpr std::chrono::seconds kPatienceWithLarge{2};

std::uint64_t varying_bytes(const Request& request) {
  std::uint64_t sum = 0;
  for (const VaryingPart& part : request.varying) {
    sum += (static_cast<std::uint64_t>(part.length) * part.step_bytes) + part.message_bytes;
  }
  return sum;
}

std::vector<std::size_t> in_order_of_arrival(std::span<const Request> requests) {
  std::vector<std::size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

std::vector<std::size_t> in_order_of_size(std::span<const Request> requests) {
  auto order = in_order_of_arrival(requests);
  std::ranges::sort(order, {}, [&](std::size_t index) {
    return std::pair(varying_bytes(requests[index]), index);
  });
  return order;
}

/// The size of a batch, as requests are added.
class BatchSize {
 public:
  void add(const Request& request) {
    ++rows_;
    longest_.resize(request.varying.size());
    for (std::size_t index = 0; const VaryingPart& part : request.varying) {
      const std::uint64_t bytes = static_cast<std::uint64_t>(part.length) * part.step_bytes;
      longest_[index] = std::max(longest_[index], bytes);
      unpadded_ += bytes;
      listed_ += part.message_bytes;
      ++index;
    }
  }

  [[nodiscard]] bool is_bearable() const {
    const std::uint64_t padded = rows_ * std::reduce(longest_.begin(), longest_.end());
    return rows_ == 1 || (padded - unpadded_ <= kFreePaddingBytes + (unpadded_ / 2) &&
                          listed_ <= kMostListedBytes);
  }

 private:
  std::uint64_t rows_ = 0;
  std::vector<std::uint64_t> longest_;  // For each part, in bytes.
  std::uint64_t unpadded_ = 0;
  std::uint64_t listed_ = 0;
};

Timeout patience_for(std::span<const Request> requests) {
  if (requests.size() > 1) return kNoWait;
  return varying_bytes(requests.front()) > kFreePaddingBytes ? kPatienceWithLarge
                                                             : Timeout::never();
}

}  // namespace

std::vector<std::size_t> first_to_run(std::span<const Request> requests) {
  BatchSize all;
  for (const Request& request : requests) all.add(request);
  if (all.is_bearable()) return in_order_of_arrival(requests);

  auto order = in_order_of_size(requests);
  BatchSize size;
  order.erase(std::ranges::find_if(order,
                                   [&](std::size_t index) {
                                     size.add(requests[index]);
                                     return !size.is_bearable();
                                   }),
              order.end());
  return order;
}

std::vector<std::size_t> smaller_half(std::span<const Request> requests) {
  auto order = in_order_of_size(requests);
  order.resize(order.size() / 2);
  return order;
}

Result<std::optional<Value>> join(std::span<Request> requests, const Node& node,
                                  const BatchOptions& options) {
  Request& first = requests.front();
  std::vector<Value> joined(first.varying.size());
  std::vector<const VaryingPart*> column;
  for (std::size_t index = 0; index < joined.size(); ++index) {
    if (!first.varying[index].is_padded()) continue;
    column.clear();
    for (const Request& request : requests) column.push_back(&request.varying[index]);
    auto padded = pad(column, node, options, patience_for(requests));
    if (padded.is_err() && padded.error().kind() == ErrorKind::exhausted && requests.size() > 1) {
      return std::optional<Value>();
    }
    joined[index] = BATON_TRY(std::move(padded));
  }

  std::vector<Value*> fixed;
  fixed.reserve(requests.size());
  for (Request& request : requests) fixed.push_back(&request.fixed);
  Value batch = BATON_TRY(stack(fixed, node, options.device));
  for (std::size_t index = 0; index < joined.size(); ++index) {
    if (!first.varying[index].is_padded()) {
      Value::List items;
      items.reserve(requests.size());
      for (Request& request : requests) items.push_back(std::move(request.varying[index].value));
      joined[index] = std::move(items);
    }
    first.varying[index].place_in(batch) = std::move(joined[index]);
  }
  return std::optional(std::move(batch));
}

}  // namespace baton::detail::batching
