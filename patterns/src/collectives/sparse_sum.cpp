#include "patterns/src/collectives/sparse_sum.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "baton/detail/alias.hpp"
#include "baton/detail/parse_number.hpp"
#include "patterns/src/collectives/fold.hpp"

namespace baton::detail::collectives {
namespace {

/// The entries of all ranks, in rank order and on the host.
struct Entries {
  [[nodiscard]] std::span<const std::int64_t> index(std::int64_t entry) const {
    return {static_cast<const std::int64_t*>(indices.data()) + (entry * dims),
            static_cast<std::size_t>(dims)};
  }

  std::int64_t count = 0;
  std::int64_t dims = 0;   ///< Numbers in an index.
  std::int64_t width = 0;  ///< Elements in a value.
  SharedTensor indices;
  SharedTensor values;
};

/// The indices on the host, with one in each row.
Result<Tensor> index_rows(const SparseTensor& tensor) {
  const auto on_host = BATON_TRY(tensor.indices.to(cpu()));
  auto rows = BATON_TRY(BATON_TRY(on_host.transpose(0, 1)).contiguous());
  const auto numbers = BATON_TRY(rows.span<std::int64_t>());
  const auto dims = static_cast<std::size_t>(rows.shape()[1]);
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    if (numbers[at] >= 0 && numbers[at] < tensor.shape[at % dims]) continue;
    return Error(ErrorKind::invalid_argument,
                 fmt::format("entry {} has the index {} in dimension {}, whose extent is {}",
                             at / dims, numbers[at], at % dims, tensor.shape[at % dims]));
  }
  return rows;
}

/// Every rank's `own`, which has `width` elements for each of its entries, end to end on the host.
Result<SharedTensor> gather_rows(Backend& backend, const SharedTensor& own, std::int64_t width,
                                 const std::vector<std::int64_t>& ends) {
  const auto all = BATON_TRY(backend.allocate(own.dtype(), {ends.back(), width}, backend.device()));
  Pieces incoming;
  std::int64_t start = 0;
  for (const std::int64_t end : ends) {
    incoming.push_back(flatten(BATON_TRY(all.slice(0, std::exchange(start, end), end))));
  }
  BATON_TRY(backend.move(Pieces(ends.size(), own), incoming));
  return all.to(cpu());
}

Result<Entries> gather_entries(Backend& backend, Staging& staging, const SparseTensor& tensor) {
  const auto indices = BATON_TRY(staging.sendable(BATON_TRY(index_rows(tensor))));
  const auto values = BATON_TRY(staging.sendable(tensor.values));
  const Shape dense = tensor.values.shape().subspan(1);
  Entries entries{.dims = tensor.indices.shape()[0],
                  .width = std::reduce(dense.begin(), dense.end(), 1L, std::multiplies())};

  const std::vector count(backend.lockstep().place().size,
                          std::to_string(tensor.values.shape()[0]));
  std::vector<std::int64_t> ends;
  for (const auto& text : BATON_TRY(backend.lockstep().tell(count))) {
    const auto more = parse_number<std::int64_t>(text).value_or(-1);
    if (more < 0 || __builtin_add_overflow(entries.count, more, &entries.count)) {
      return Error(ErrorKind::exhausted, "the ranks have too many entries");
    }
    ends.push_back(entries.count);
  }
  entries.indices = BATON_TRY(gather_rows(backend, indices, entries.dims, ends));
  entries.values = BATON_TRY(gather_rows(backend, values, entries.width, ends));
  return entries;
}

Result<SparseTensor> coalesce(const Backend& backend, const Entries& entries,
                              const SparseTensor& like) {
  const auto is_before = [&](std::int64_t left, std::int64_t right) {
    return std::ranges::lexicographical_compare(entries.index(left), entries.index(right));
  };
  std::vector<std::int64_t> order(entries.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](std::int64_t left, std::int64_t right) {
    return is_before(left, right) || (left < right && !is_before(right, left));
  });
  std::vector<std::int64_t> starts;
  for (std::int64_t at = 0; at < entries.count; ++at) {
    if (at == 0 || is_before(order[at - 1], order[at])) starts.push_back(at);
  }
  const std::int64_t count = std::ssize(starts);
  starts.push_back(entries.count);

  const DType dtype = like.values.dtype();
  std::vector<std::int64_t> shape(like.values.shape().begin(), like.values.shape().end());
  shape[0] = count;
  const auto indices = BATON_TRY(backend.allocate(DType::i64, {entries.dims, count}, cpu()));
  const auto values = BATON_TRY(backend.allocate(dtype, shape, cpu()));
  const auto value_at = [&](const SharedTensor& all, std::int64_t entry) {
    return static_cast<std::byte*>(all.data()) + (entry * entries.width * size_of(dtype));
  };
  std::vector<const void*> inputs;
  for (std::int64_t entry = 0; entry < count; ++entry) {
    const auto index = entries.index(order[starts[entry]]);
    for (std::int64_t dim = 0; dim < entries.dims; ++dim) {
      static_cast<std::int64_t*>(indices.data())[(dim * count) + entry] = index[dim];
    }
    inputs.clear();
    for (auto at = starts[entry]; at < starts[entry + 1]; ++at) {
      inputs.push_back(value_at(entries.values, order[at]));
    }
    fold({dtype, Reduction::sum, inputs, value_at(values, entry),
          static_cast<std::size_t>(entries.width)});
  }
  const Device device = like.values.device();
  return SparseTensor{BATON_TRY(alias<Tensor>(indices).to(device)),
                      BATON_TRY(alias<Tensor>(values).to(device)), like.shape};
}

}  // namespace

std::string describe_sparse_sum(const SparseTensor& tensor) {
  if (tensor.check().is_err()) return "all_reduce_sparse";
  return fmt::format("all_reduce_sparse({}, {} sparse dimensions)",
                     describe_type(tensor.values.dtype(), tensor.shape), tensor.indices.shape()[0]);
}

Result<SparseTensor> sum_sparse(Backend& backend, Staging& staging, const SparseTensor& tensor,
                                const Request& request) {
  if (request.flaw) return *request.flaw;
  BATON_TRY(tensor.check());
  BATON_TRY(staging.begin(request));
  const auto entries = BATON_TRY(gather_entries(backend, staging, tensor));
  auto sum = BATON_TRY(coalesce(backend, entries, tensor));
  BATON_TRY(staging.end());
  return sum;
}

}  // namespace baton::detail::collectives
