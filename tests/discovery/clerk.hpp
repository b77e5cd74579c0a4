#pragma once

#include <algorithm>
#include <baton/context.hpp>
#include <baton/discovery.hpp>
#include <numeric>
#include <string>
#include <vector>

// What the tests and their second program both know.

namespace baton::test {

inline constexpr std::chrono::seconds kLong{30};

using Summing = Recipient<Tensor, float>;

inline TensorMut filled(const Node& node, float value) {
  auto tensor = node.tensor<float>({4}).unwrap();
  std::ranges::fill(tensor.span<float>().unwrap(), value);
  return tensor;
}

inline float sum(const auto& tensor) {
  const auto values = tensor.template span<float>().unwrap();
  return std::accumulate(values.begin(), values.end(), 0.0F);
}

/// Replies with a tensor of the clerk's own.
struct Make {
  float value = 0;
};
BATON_MESSAGE(Make, value)

/// Is answered only after `Release`.
struct Hold {
  Tensor tensor;
};
BATON_MESSAGE(Hold, tensor)

struct CountHeld {};
BATON_MESSAGE(CountHeld)

struct Release {};
BATON_MESSAGE(Release)

/// Has the clerk ask another for the sum of a tensor of its own.
struct Consult {
  Summing other;
  float value = 0;
};
BATON_MESSAGE(Consult, other, value)

struct Clerk {
  using Accepts = Messages<Tensor, Make, Hold, CountHeld, Release, Consult>;

  explicit Clerk(float bonus) : bonus_(bonus) {}

  float handle(Tensor tensor) const { return sum(tensor) + bonus_; }
  Tensor handle(Make make, Context& context) { return filled(context.node(), make.value).freeze(); }

  Future<float> handle(Hold hold, Context& context) {
    auto [promise, future] = context.defer<float>();
    held_.emplace_back(std::move(hold.tensor), std::move(promise));
    return std::move(future);
  }
  std::uint64_t handle(CountHeld) const { return held_.size(); }
  void handle(Release) {
    for (auto& [tensor, promise] : std::exchange(held_, {})) promise.reply(sum(tensor));
  }

  Future<float> handle(Consult consult, Context& context) {
    return consult.other.ask(filled(context.node(), consult.value).freeze());
  }

 private:
  float bonus_;
  std::vector<std::pair<Tensor, Promise<float>>> held_;
};

inline std::string to_hex(std::span<const std::byte> bytes) {
  std::string text;
  for (const auto byte : bytes) {
    for (const int shift : {4, 0})
      text += "0123456789abcdef"[(static_cast<int>(byte) >> shift) & 15];
  }
  return text;
}

inline std::vector<std::byte> from_hex(const std::string& text) {
  std::vector<std::byte> bytes;
  for (std::size_t at = 0; at < text.size(); at += 2) {
    bytes.push_back(static_cast<std::byte>(std::stoi(text.substr(at, 2), nullptr, 16)));
  }
  return bytes;
}

}  // namespace baton::test
