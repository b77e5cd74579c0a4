#pragma once

#include <baton/context.hpp>
#include <baton/node.hpp>
#include <optional>
#include <stdexcept>
#include <string>

namespace baton::test {

/// Once it has made a tensor it keeps it, and runs until it is stopped. Text makes it throw.
struct Keeper {
  using Accepts = Messages<int, std::string>;

  Tensor handle(int size, Context& context) {
    self = context.self();
    return *(kept = context.node().tensor<float>({size}).unwrap().freeze());
  }
  void handle(const std::string& text) { throw std::runtime_error(text); }

  std::optional<AnyRef> self;
  std::optional<Tensor> kept;
};

}  // namespace baton::test
