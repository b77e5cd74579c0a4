// Collectives. baton/_group.py wraps it.

#include "baton/group.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <deque>

#include "baton/detail/alias.hpp"
#include "patterns/src/collectives/runner.hpp"
#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/node.hpp"
#include "python/src/tensor_dlpack.hpp"
#include "python/src/tensor_gpu.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {
namespace {

namespace collectives = detail::collectives;

/// Calls `work(Interruption)` without the GIL, and throws what a signal handler raises meanwhile.
template <class Work>
auto wait_for_ranks(Work work) {
  std::optional<nb::python_error> raised;
  collectives::Interruption is_interrupted;
  if (handles_signals()) {
    is_interrupted = [&, due = detail::Clock::now()]() mutable {
      if (raised || detail::Clock::now() - due < kSignalLatency / 2) return raised.has_value();
      due = detail::Clock::now();
      const WithGil gil;
      if (PyErr_CheckSignals() != 0) raised.emplace();
      return raised.has_value();
    };
  }
  auto result = without_gil([&] { return work(is_interrupted); });
  if (raised) throw std::move(*raised);
  return std::move(result).unwrap();
}

Array read_operand(nb::handle object) {
  std::optional<Array> array;
  if (is_ndarray(object)) {
    array = read_ndarray(object);
  } else if (!is_torch(object)) {
    array = read_capsule(object);
  } else if (auto read = read_torch(object, false, Timeout::never())) {
    array = std::move(read->array);
  }
  if (array && array->is_aligned()) return *std::move(array);
  throw Error(ErrorKind::type_mismatch,
              "it takes dense, aligned arrays of numbers, on the host or on a CUDA GPU");
}

/// The memory of `array` itself. Unless that is a block, the caller has to keep it.
SharedTensor tensor_over(Array array, bool is_written) {
  const StorageRef found = Holding::find(array.extent);
  const Holding* held = found && array.layout.numel() != 0 ? &Holding::from(found) : nullptr;
  if (is_written && (array.is_read_only || (held != nullptr && held->is_read_only()))) {
    throw Error(ErrorKind::invalid_argument, "the array to be written is read-only: pass a copy");
  }
  if (held != nullptr && held->can_lend(array.extent)) {
    array.place_in_block_of(*held);
  } else {
    array.block = array.layout.numel() != 0 ? borrow_memory(array) : vacancy_on(array.device);
  }
  return detail::TensorAccess::make<SharedTensor>(std::move(array.block), std::move(array.layout));
}

SharedTensor add_operand(collectives::Request& request, nb::handle object, bool is_written) {
  const Array array = read_operand(object);
  const OnStream on_stream(array.device, array.stream);
  auto tensor = tensor_over(array, is_written);
  request.follow_stream_of(tensor);
  return tensor;
}

/// What has a fork leave `object` in its block while an operation writes to that, or `None`.
nb::object use_of(nb::handle object) {
  StorageRef found = Holding::find(read_operand(object).extent);
  return found ? nb::cast(Holding::InUse(std::move(found))) : nb::none();
}

/// What is wrong with the arguments has to reach the other ranks, and so is not raised at once.
void note_flaw(collectives::Request& request, detail::FunctionRef<void()> read) {
  try {
    read();
  } catch (const Error& error) {
    request.flaw = error;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const Error described = to_error(error.value());
    request.flaw =
        Error(described.kind(), described.message().substr(0, described.message().find('\n')));
  }
}

class GroupHandle {
 public:
  explicit GroupHandle(std::shared_ptr<collectives::Runner> runner) : runner_(std::move(runner)) {}
  GroupHandle(GroupHandle&&) = default;
  GroupHandle& operator=(GroupHandle&&) = delete;
  ~GroupHandle() {
    if (runner_) leave();
  }

  [[nodiscard]] collectives::Place place() const { return runner_->place(); }

  /// `describe` gives the input, the output, the root and the reduction.
  void run(int operation, nb::handle describe) const {
    nb::object kept;
    auto request = read_request(operation, describe, kept);
    wait_for_ranks([&](const auto& stop) { return runner_->run(std::move(request), stop); });
  }

  Slot start(int operation, nb::handle describe) {
    nb::object kept;
    auto request = read_request(operation, describe, kept);
    auto future = without_gil([&] { return runner_->start(std::move(request)); });
    while (!started_.empty() && started_.front().first->is_ready()) {
      const auto finished = std::move(started_.front());  // Dropping it may run any code.
      started_.pop_front();
    }
    return Slot(started_.emplace_back(detail::FutureAccess::slot(future), std::move(kept)).first);
  }

  /// `describe` gives the indices, the values and the shape. This gives the sum's first two.
  [[nodiscard]] nb::tuple add_sparse(nb::handle describe, bool is_torch) const {
    collectives::Request request;
    SparseTensor tensor;
    nb::object parts;
    note_flaw(request, [&] {
      parts = call(describe);
      tensor.indices = alias<Tensor>(add_operand(request, parts[0], false));
      tensor.values = alias<Tensor>(add_operand(request, parts[1], false));
      const Dims shape = to_dims(parts[2]);
      tensor.shape.assign(shape.begin(), shape.end());
    });
    const auto sum = wait_for_ranks([&](const auto& stop) {
      return runner_->add_sparse(std::move(tensor), std::move(request), stop);
    });
    const auto to_array = [&](const Tensor& part) {
      View view{.layout = detail::TensorAccess::layout(part), .device = part.device()};
      if (part.numel() != 0) {
        view.holding = Holding::of(detail::TensorAccess::storage(part), Rights::unique);
      }
      return is_torch ? make_torch(view, "torch") : make_ndarray(std::move(view), false);
    };
    return nb::make_tuple(to_array(sum.indices), to_array(sum.values));
  }

  void regroup() const {
    wait_for_ranks([&](const auto& stop) { return runner_->regroup(stop); });
  }

  void leave() {
    without_gil([&] { runner_->leave(); });
    std::exchange(started_, {}).clear();
  }

 private:
  collectives::Request read_request(int operation, nb::handle describe, nb::object& kept) const {
    collectives::Request request{.operation = static_cast<collectives::Operation>(operation)};
    note_flaw(request, [&] {
      kept = call(describe);
      request.root = nb::cast<int>(kept[2]);
      request.reduction = static_cast<Reduction>(nb::cast<int>(kept[3]));
      const bool writes = request.writes_output(place().rank);
      const nb::object use = writes ? use_of(kept[1]) : nb::none();
      if (writes || !kept[1].is_none()) request.output = add_operand(request, kept[1], writes);
      if (kept[0].is(kept[1]) && !kept[0].is_none()) {
        request.input = request.output;
      } else if (request.reads_input(place().rank)) {
        request.input = add_operand(request, kept[0], false);
      }
      kept = nb::make_tuple(kept, use);
    });
    return request;
  }

  std::shared_ptr<collectives::Runner> runner_;
  /// The arrays of operations that may not be over, oldest first.
  std::deque<std::pair<std::shared_ptr<detail::ReplySlot>, nb::object>> started_;
};

GroupHandle join_group(const nb::bytes& meeting, int rank, int size, int backend,
                       nb::handle timeout, const nb::bytes& address, std::optional<int> device) {
  GroupOptions options{
      from_bytes(meeting), rank, size, static_cast<GroupBackend>(backend), timeout_of(timeout),
      from_bytes(address)};
  if (device) options.device = device_at(*device);
  const Node node = this_node();
  return GroupHandle(wait_for_ranks(
      [&](const auto& stop) { return collectives::Runner::join(node, options, stop); }));
}

nb::tuple launched_as() {
  const auto options = GroupOptions::from_environment().unwrap();
  return nb::make_tuple(options.meeting, options.rank, options.size,
                        options.device ? std::optional(options.device->index) : std::nullopt);
}

}  // namespace

void bind_groups(nb::module_& module) {
  const auto or_none = nb::arg().none();
  module.def("join_group", join_group, nb::arg(), nb::arg(), nb::arg(), nb::arg(), or_none,
             nb::arg(), or_none);
  module.def("launched_as", launched_as);
  nb::class_<GroupHandle>(module, "Group")
      .def("rank", [](const GroupHandle& self) { return self.place().rank; })
      .def("size", [](const GroupHandle& self) { return self.place().size; })
      .def("run", &GroupHandle::run)
      .def("start", &GroupHandle::start)
      .def("add_sparse", &GroupHandle::add_sparse)
      .def("regroup", &GroupHandle::regroup)
      .def("leave", &GroupHandle::leave);
}

}  // namespace baton::python
