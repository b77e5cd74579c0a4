#include "patterns/src/collectives/backend.hpp"

#include <cstring>

#include "baton/detail/alias.hpp"
#include "patterns/src/collectives/fold.hpp"

namespace baton::detail::collectives {
namespace {

/// `count` pieces of `length` elements, as far as `whole` goes.
Pieces cut(const SharedTensor& whole, int count, std::int64_t length) {
  Pieces pieces;
  pieces.reserve(count);
  for (int index = 0; index < count; ++index) {
    pieces.push_back(whole.slice(0, index * length, (index + 1) * length).unwrap());
  }
  return pieces;
}

Pieces parts_of(const SharedTensor& whole, int size) {
  return cut(whole, size, whole.numel() / size);
}

/// Shares of about the same length, each of whole cache lines.
Pieces shares_of(const SharedTensor& whole, int size) {
  const auto line = static_cast<std::int64_t>(Pool::kAlignment / size_of(whole.dtype()));
  const std::int64_t lines = (whole.numel() + line - 1) / line;
  return cut(whole, size, (lines + size - 1) / size * line);
}

Pieces only_for(int rank, const SharedTensor& piece, int size) {
  Pieces pieces(size);
  pieces[rank] = piece;
  return pieces;
}

}  // namespace

Result<SharedTensor> Backend::allocate(DType dtype, Shape shape, Device device) const {
  SharedTensor made;
  BATON_TRY(lockstep_.await("room in the pool", [&]() -> Result<bool> {
    auto tensor = node_.tensor(dtype, shape, device, std::chrono::milliseconds(1));
    if (tensor.is_err() && tensor.error().kind() == ErrorKind::timed_out) return false;
    made = BATON_TRY(std::move(tensor)).share();
    return true;
  }));
  return made;
}

Result<void> Backend::copy_piece(const TensorBase& from, const SharedTensor& to) {
  if (to.numel() == 0) return {};
  if (to.device() != cpu()) return gpu::copy(from, to);
  const void* source = alias<Tensor>(from).data();
  if (source != to.data()) std::memmove(to.data(), source, to.nbytes());
  return {};
}

Result<void> Backend::carry_out(const Request& request) {
  const int size = lockstep_.place().size;
  const SharedTensor& input = request.input;
  const SharedTensor& output = request.output;
  switch (request.operation) {
    case Operation::barrier:
      return {};
    case Operation::broadcast:
      return move(Pieces(size, input), only_for(request.root, output, size));
    case Operation::all_gather:
      return move(Pieces(size, input), parts_of(output, size));
    case Operation::gather:
      return move(only_for(request.root, input, size), parts_of(output, size));
    case Operation::scatter:
      return move(parts_of(input, size), only_for(request.root, output, size));
    case Operation::all_to_all:
      return move(parts_of(input, size), parts_of(output, size));
    case Operation::reduce_scatter:
      return combine(parts_of(input, size), output, request.reduction);
    case Operation::all_reduce:
    case Operation::reduce:
      return reduce_in_segments(request);
  }
  return {};
}

// A segment is passed on as soon as it is reduced, while it is in cache.
Result<void> Backend::reduce_in_segments(const Request& request) {
  const SharedTensor& input = request.input;
  const auto length =
      static_cast<std::int64_t>(segment_bytes() * lockstep_.place().size / size_of(input.dtype()));
  if (length == 0 || input.numel() <= length) {
    return reduce_in_shares(request, input, request.output);
  }
  for (std::int64_t start = 0; start < input.numel(); start += length) {
    BATON_TRY(reduce_in_shares(request, input.slice(0, start, start + length).unwrap(),
                               request.output.slice(0, start, start + length).unwrap()));
  }
  return {};
}

// Each rank reduces one share, and passes that on. So one rank computes each element for all.
Result<void> Backend::reduce_in_shares(const Request& request, const SharedTensor& input,
                                       const SharedTensor& output) {
  const auto [rank, size] = lockstep_.place();
  const Pieces shares = shares_of(input, size);
  SharedTensor own = shares[rank];
  if (!request.writes_output(rank)) own = BATON_TRY(allocate(own.dtype(), own.shape(), device_));
  BATON_TRY(combine(shares, own, request.reduction));
  return move(request.has_root() ? only_for(request.root, own, size) : Pieces(size, own),
              shares_of(output, size));
}

Result<void> Backend::combine(const Pieces& outgoing, const SharedTensor& output,
                              Reduction reduction) {
  const auto [rank, size] = lockstep_.place();
  const auto arrivals = BATON_TRY(allocate(output.dtype(), {size * output.numel()}, device_));
  Pieces incoming = parts_of(arrivals, size);
  incoming[rank] = outgoing[rank];
  BATON_TRY(move(outgoing, incoming));

  std::vector<const void*> inputs;
  for (SharedTensor& piece : incoming) {
    piece = BATON_TRY(piece.to(cpu()));
    inputs.push_back(piece.data());
  }
  const SharedTensor& total = device_ == cpu() ? output : incoming[rank];
  fold({output.dtype(), reduction, inputs, total.data(), static_cast<std::size_t>(total.numel())});
  return copy_piece(total, output);
}

}  // namespace baton::detail::collectives
