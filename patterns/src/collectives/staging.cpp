#include "patterns/src/collectives/staging.hpp"

#include <algorithm>
#include <tuple>

#include "baton/detail/alias.hpp"

namespace baton::detail::collectives {
namespace {

std::uintptr_t start_of(const TensorBase& tensor) {
  return reinterpret_cast<std::uintptr_t>(TensorAccess::storage(tensor)->data()) +
         (tensor.offset() * size_of(tensor.dtype()));
}

/// Whether writing the output could spoil input that some rank has yet to read. The input is
/// contiguous. It cannot if the smaller is this rank's own part of the larger.
bool is_input_in_the_way(const Request& request, int rank) {
  const SharedTensor& input = request.input;
  const SharedTensor& output = request.output;
  if (input.numel() == 0 || output.numel() == 0) return false;
  if (!output.is_contiguous()) {
    return TensorAccess::storage(input)->data() == TensorAccess::storage(output)->data();
  }
  const auto from = start_of(input);
  const auto to = start_of(output);
  if (from + input.nbytes() <= to || to + output.nbytes() <= from) return false;
  if (request.operation == Operation::all_to_all) return true;
  if (input.numel() == output.numel()) return from != to;
  return input.numel() < output.numel() ? from != to + (rank * input.nbytes())
                                        : to != from + (rank * output.nbytes());
}

}  // namespace

Staging::~Staging() {
  backend_.end_operation();
  // After a failure, a copy may still be on its way into the caller's tensor.
  const auto end = Clock::now() + std::chrono::seconds(5);
  for (const gpu::Stream& stream : entered_) std::ignore = stream.synchronize(end - Clock::now());
  while (!guards_.empty()) guards_.pop_back();
}

Result<void> Staging::enter(Device device) {
  if (device == cpu() || std::ranges::count(entered_, device, &gpu::Stream::device) != 0) return {};
  auto stream = std::ranges::find(streams_, device, &gpu::Stream::device);
  if (stream == streams_.end()) {
    stream = streams_.insert(stream, BATON_TRY(gpu::Stream::create(device)));
  }
  entered_.push_back(*stream);
  guards_.push_back(std::make_unique<gpu::StreamGuard>(*stream));
  return {};
}

Result<void> Staging::begin(const Request& request) {
  BATON_TRY(enter(backend_.device()));
  for (const gpu::Event& event : request.earlier_work) {
    BATON_TRY(enter(event.device()));
    BATON_TRY(
        backend_.lockstep().await("earlier work on its GPU", [&] { return event.is_done(); }));
  }
  return {};
}

Result<void> Staging::end() {
  for (const gpu::Stream& stream : entered_) {
    BATON_TRY(backend_.lockstep().await("a copy on its GPU", [&] { return stream.is_done(); }));
  }
  return {};
}

Result<SharedTensor> Staging::sendable(const TensorBase& tensor, bool must_copy) {
  if (!must_copy && backend_.can_use(tensor)) return flatten(alias<SharedTensor>(tensor));
  const auto copy = BATON_TRY(backend_.allocate(tensor.dtype(), tensor.shape(), backend_.device()));
  BATON_TRY(gpu::copy(tensor, copy));
  return flatten(copy);
}

Result<void> Staging::carry_out(const Request& request) {
  const int rank = backend_.lockstep().place().rank;
  const SharedTensor& output = request.output;
  const bool writes = request.writes_output(rank);
  const bool fills = writes && backend_.can_use(output);
  BATON_TRY(begin(request));

  Request flat{
      .operation = request.operation, .root = request.root, .reduction = request.reduction};
  if (request.reads_input(rank)) {
    const bool must_copy =
        writes && backend_.can_use(request.input) && is_input_in_the_way(request, rank);
    flat.input = BATON_TRY(sendable(request.input, must_copy));
  }
  if (fills) {
    flat.output = flatten(output);
  } else if (writes && request.reduces() && request.operation != Operation::reduce_scatter) {
    flat.output = flat.input;
  } else if (writes) {
    flat.output = BATON_TRY(backend_.allocate(output.dtype(), {output.numel()}, backend_.device()));
  }

  BATON_TRY(backend_.carry_out(flat));
  if (writes && !fills)
    BATON_TRY(gpu::copy(BATON_TRY(flat.output.reshape(output.shape())), output));
  return end();
}

}  // namespace baton::detail::collectives
