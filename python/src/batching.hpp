#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "baton/batcher.hpp"
#include "python/src/messages.hpp"

namespace baton::python {

/// The methods of a Python actor that `@baton.batched` has marked. Its constructor needs the GIL.
/// A request runs no Python until its batch does, unless it came as a pickle.
class BatchedMethods {
 public:
  /// Has the actor handle a call as it does any other. It takes the responder unless it fails.
  using Invoke = std::function<Result<void>(Call call, detail::Responder& responder)>;

  /// `marked` is `ActorRunner.batched`, of baton/_runner.py.
  BatchedMethods(nanobind::handle marked, const Invoke& invoke);

  [[nodiscard]] bool empty() const noexcept { return methods_.empty(); }
  /// Takes `message`, whose id is `type`, and sets its envelope aside, if it is for one of them.
  bool take(std::uint64_t type, Call& message, detail::Envelope& envelope, Context& context);
  void flush(Context& context);

 private:
  struct Method {
    std::string name;
    std::vector<std::uint64_t> wire_ids;
    detail::batching::Queue queue;
  };

  std::vector<Method> methods_;
};

}  // namespace baton::python
