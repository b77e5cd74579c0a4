#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "baton/gpu/event.hpp"
#include "baton/group.hpp"
#include "patterns/src/collectives/place.hpp"

namespace baton::detail::collectives {

/// Python knows them by these numbers.
enum class Operation : std::uint8_t {
  barrier = 0,
  broadcast = 1,
  all_reduce = 2,
  reduce = 3,
  all_gather = 4,
  gather = 5,
  scatter = 6,
  reduce_scatter = 7,
  all_to_all = 8,
};

/// One rank's call of an operation. One that works in place has the same input and output.
struct Request {
  static Request of(Operation operation, const TensorBase& input, const TensorBase& output,
                    int root = 0, Reduction reduction = Reduction::sum);

  /// Has the operation wait for what is on the calling thread's stream of the GPU of `tensor`.
  void follow_stream_of(const TensorBase& tensor);

  [[nodiscard]] bool has_root() const;
  [[nodiscard]] bool reduces() const;
  [[nodiscard]] bool reads_input(int rank) const;
  [[nodiscard]] bool writes_output(int rank) const;

  /// The call as it has to be on every rank: "reduce(f32[2, 3], sum, root 0)".
  [[nodiscard]] std::string describe() const;
  /// Whether it is sound by itself.
  [[nodiscard]] Result<void> check(Place place) const;

  Operation operation = Operation::barrier;
  SharedTensor input;
  SharedTensor output;
  int root = 0;
  Reduction reduction = Reduction::sum;
  std::vector<gpu::Event> earlier_work;
  /// What was wrong with the caller's arguments, which the other ranks have yet to hear.
  std::optional<Error> flaw;
};

}  // namespace baton::detail::collectives
