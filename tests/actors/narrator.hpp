#pragma once

#include <baton/generator.hpp>
#include <baton/node.hpp>
#include <memory>
#include <thread>

namespace baton::test {

/// Asks for the numbers below `count`, and then for what `ending` says.
struct Narrate {
  enum class Ending : std::uint8_t { finish, fail, raise, await_cancel };
  int count = INT32_MAX;
  Ending ending = Ending::finish;
};
BATON_MESSAGE(Narrate, count, ending)

struct Paint {
  std::int64_t bytes;
};
BATON_MESSAGE(Paint, bytes)

struct Narration {
  int items = 0;
  int open = 0;  ///< Generators.
};
BATON_MESSAGE(Narration, items, open)

struct Narrator {
  using Accepts = Messages<Narrate, Paint, std::monostate>;

  Generator<int> handle(Narrate order) {
    ++so_far.open;
    std::shared_ptr<void> on_close(nullptr, [this](void* /*none*/) { --so_far.open; });
    return
        [this, order, on_close, next = 0](Context& context) mutable -> Result<std::optional<int>> {
          using enum Narrate::Ending;
          if (next < order.count) {
            ++so_far.items;
            return std::optional(next++);
          }
          if (order.ending == fail) return Error(ErrorKind::not_found, "the story is lost");
          if (order.ending == raise) throw Error("the narrator has fainted");
          while (order.ending == await_cancel && !context.is_cancelled()) std::this_thread::yield();
          return std::optional<int>();
        };
  }

  Result<Generator<TensorMut>> handle(Paint order) {
    if (order.bytes < 0) return Error("no such size");
    return Generator<TensorMut>([this, order](Context& context) {
      ++so_far.items;
      return std::optional(context.node().tensor<std::uint8_t>({order.bytes}).unwrap());
    });
  }

  Narration handle(std::monostate /*question*/) const { return so_far; }

  Narration so_far;
};

}  // namespace baton::test
