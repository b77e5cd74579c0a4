#include "python/src/envs/board.hpp"

#include <nanobind/stl/vector.h>

#include <memory>

#include "actors/src/binding/binding.hpp"
#include "python/src/tensor_numpy.hpp"

namespace baton::python::envs {
namespace {

constexpr std::size_t whole_lines(std::size_t bytes) { return (bytes + 63) / 64 * 64; }

}  // namespace

Board::Board(nb::handle plan)
    : first_envs_(nb::cast<std::vector<std::uint32_t>>(plan.attr("first_envs"))),
      num_envs_(first_envs_.back()),
      request_bytes_(whole_lines(nb::cast<std::size_t>(plan.attr("request_bytes")))),
      note_bytes_(whole_lines(nb::cast<std::size_t>(plan.attr("note_bytes")))) {
  for (const nb::handle leaf : plan.attr("leaves")) {
    leaves_.push_back({.path = nb::cast<nb::tuple>(leaf.attr("path")),
                       .dtype = leaf.attr("dtype"),
                       .shape = to_dims(leaf.attr("shape")),
                       .bytes = nb::cast<std::size_t>(leaf.attr("nbytes")),
                       .offset = outcome_bytes_});
    outcome_bytes_ += leaves_.back().bytes;
  }
  outcome_bytes_ = whole_lines(outcome_bytes_);
  // An odd number of lines, or all the requests would compete for a few sets of the cache.
  slot_bytes_ = (request_bytes_ + (2 * outcome_bytes_) + note_bytes_) | 64U;
  cores_ = sizeof(CallerState) + (num_workers() * sizeof(WorkerState));
  batch_offsets_ = cores_ + whole_lines(num_workers() * sizeof(int));
  queues_ = batch_offsets_ + whole_lines(leaves_.size() * sizeof(std::uint64_t));
  slots_ = queues_ + whole_lines(num_envs_ * sizeof(std::uint32_t));
}

void Board::place_in(nb::handle array) {
  const Holding* const holding = is_ndarray(array) ? holding_under_ndarray(array) : nullptr;
  if (holding == nullptr || holding->rights() != Rights::shared || holding->size() < bytes()) {
    throw Error(ErrorKind::invalid_argument, "a vector environment's board is not shared memory");
  }
  array_ = nb::borrow(array);
  start_ = holding->data();
  if (const auto* const lent = detail::lendable_of(*holding->block())) {
    pool_ = &lent->owner()->pool();
  }
}

void Board::initialize() const {
  std::construct_at(&caller());
  for (std::size_t rank = 0; rank < num_workers(); ++rank) {
    std::construct_at(&worker(rank));
    std::construct_at(&core_of(rank), -1);
  }
}

}  // namespace baton::python::envs
