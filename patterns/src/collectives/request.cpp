#include "patterns/src/collectives/request.hpp"

#include <fmt/core.h>

#include <array>

#include "baton/detail/alias.hpp"
#include "patterns/src/collectives/fold.hpp"

namespace baton::detail::collectives {
namespace {

constexpr std::array<std::string_view, 9> kOperationNames = {
    "barrier", "broadcast", "all_reduce",     "reduce",    "all_gather",
    "gather",  "scatter",   "reduce_scatter", "all_to_all"};

Result<void> check_whole(const TensorBase& whole, const TensorBase& part, int size) {
  const auto stacked = shape_of_rows(size, part.shape());
  std::vector<std::int64_t> joined(part.shape().begin(), part.shape().end());
  if (joined.empty() || __builtin_mul_overflow(joined[0], size, joined.data())) joined = stacked;
  const bool fits = whole.shape() == Shape(stacked) || whole.shape() == Shape(joined);
  if (fits && whole.dtype() == part.dtype()) return {};
  return Error(ErrorKind::type_mismatch,
               fmt::format("{} parts of {} make a whole of {} or {}, not {}", size,
                           describe_type(part), describe_type(part.dtype(), stacked),
                           describe_type(part.dtype(), joined), describe_type(whole)));
}

Result<void> check_all_to_all(const TensorBase& input, const TensorBase& output, int size) {
  if (input.dtype() != output.dtype() || input.shape() != output.shape()) {
    return Error(ErrorKind::type_mismatch,
                 "the output has to be like the input, not " + describe_type(output));
  }
  if (input.rank() != 0 && input.shape()[0] % size == 0) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("the first extent has to be a multiple of the size, {}", size));
}

Result<gpu::Event> mark_stream(Device device) {
  auto event = BATON_TRY(gpu::Event::create(device));
  BATON_TRY(event.record(BATON_TRY(gpu::Stream::current(device))));
  return event;
}

}  // namespace

Request Request::of(Operation operation, const TensorBase& input, const TensorBase& output,
                    int root, Reduction reduction) {
  Request request{operation, alias<SharedTensor>(input), alias<SharedTensor>(output), root,
                  reduction};
  request.follow_stream_of(input);
  if (output.device() != input.device()) request.follow_stream_of(output);
  return request;
}

void Request::follow_stream_of(const TensorBase& tensor) {
  if (tensor.device() == cpu()) return;
  const auto event = mark_stream(tensor.device());
  if (event.is_ok()) {
    earlier_work.push_back(*event);
  } else {
    flaw = event.error();
  }
}

bool Request::has_root() const {
  using enum Operation;
  return operation == broadcast || operation == reduce || operation == gather ||
         operation == scatter;
}

bool Request::reduces() const {
  using enum Operation;
  return operation == all_reduce || operation == reduce || operation == reduce_scatter;
}

bool Request::reads_input(int rank) const {
  using enum Operation;
  return operation == broadcast || operation == scatter ? rank == root : operation != barrier;
}

bool Request::writes_output(int rank) const {
  using enum Operation;
  if (operation == broadcast) return rank != root;
  return operation == reduce || operation == gather ? rank == root : operation != barrier;
}

std::string Request::describe() const {
  std::string call(kOperationNames.at(static_cast<int>(operation)));
  if (operation == Operation::barrier || flaw) return call;
  const bool gives_part = operation == Operation::scatter || operation == Operation::reduce_scatter;
  call.append("(").append(describe_type(gives_part ? output : input));
  if (reduces()) call.append(", ").append(name_of(reduction));
  if (has_root()) call.append(", root ").append(std::to_string(root));
  return call.append(")");
}

Result<void> Request::check(Place place) const {
  if (flaw) return *flaw;
  if (has_root() && (root < 0 || root >= place.size)) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("the root has to be a rank from 0 to {}", place.size - 1));
  }
  if (reduces()) BATON_TRY(check_foldable(input.dtype(), reduction));
  const bool writes = writes_output(place.rank);
  if (writes) BATON_TRY(check_writable(output));
  if (!writes || !reads_input(place.rank)) return {};
  using enum Operation;
  if (operation == all_gather || operation == gather) return check_whole(output, input, place.size);
  if (operation == scatter || operation == reduce_scatter) {
    return check_whole(input, output, place.size);
  }
  if (operation == all_to_all) return check_all_to_all(input, output, place.size);
  return {};
}

}  // namespace baton::detail::collectives
