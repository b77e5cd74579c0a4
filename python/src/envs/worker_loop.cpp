// A worker of `baton.envs.VectorEnv`: it steps its environments as the board asks.

#include <nanobind/nanobind.h>

#include <cstring>
#include <utility>
#include <vector>

#include "python/src/bindings.hpp"
#include "python/src/envs/arrays.hpp"
#include "python/src/envs/worker_queue.hpp"
#include "python/src/errors.hpp"
#include "python/src/gil.hpp"

namespace baton::python::envs {
namespace {

/// `values`, which the environment's `method` has returned.
nb::tuple unpack_returned(const nb::object& values, std::size_t count, const char* method) {
  nb::tuple tuple(values);
  if (tuple.size() != count) {
    PyErr_Format(PyExc_ValueError, "an environment's %s returns %zu values, but this one gave %zu",
                 method, count, tuple.size());
    throw nb::python_error();
  }
  return tuple;
}

Board placed_board(nb::handle plan, nb::handle memory) {
  Board board(plan);
  board.place_in(memory);
  return board;
}

class WorkerLoop {
 public:
  /// `parked` has the notes that did not fit, by environment: the caller's, and then the worker's.
  WorkerLoop(nb::handle plan, nb::handle memory, std::size_t rank, nb::list envs, nb::dict parked)
      : board_(placed_board(plan, memory)),
        queue_(board_, rank, nb::cast<bool>(plan.attr("has_core_for_each"))),
        rank_(rank),
        envs_(std::move(envs)),
        stand_ins_(envs_.size()),
        parked_(std::move(parked)),
        resets_in_same_step_(nb::cast<bool>(plan.attr("resets_in_same_step"))),
        pickles_observations_(nb::cast<bool>(plan.attr("pickles_observations"))) {
    import_numpy_api();
  }

  /// Has `stand_in` serve the next request in the environment's place.
  void replace_once(std::uint32_t env, nb::object stand_in) {
    stand_ins_.at(env - board_.first_env(rank_)) = std::move(stand_in);
  }

  /// Returns when the worker is recalled or idle, or else after `seconds`. Then it gives true, and
  /// has to be called again. What is no `Exception` passes through.
  bool serve(double seconds) {
    const auto until = Clock::now() + std::chrono::duration<double>(seconds);
    board_.worker(rank_).is_serving = true;
    while (const auto env = queue_.next()) {
      const Request& request = board_.request(*env);
      Outcome& outcome = board_.outcome(*env, request.side);
      outcome = {};
      try {
        or_park([&] { run(*env, request, outcome); });
      } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_Exception)) throw;
        outcome = {};
        outcome.has_raised = true;
        write_note(*env, outcome, call(notes_.attr("dump_exception"), error.value()));
      }
      const auto now = Clock::now();
      outcome.finished_at = now;
      queue_.finish();
      if (now >= until) return true;
    }
    return false;
  }

 private:
  void run(std::uint32_t env, const Request& request, Outcome& outcome) {
    const std::size_t index = env - board_.first_env(rank_);
    const nb::object stand_in = std::move(stand_ins_.at(index));
    const nb::object target = stand_in.is_valid() ? stand_in : nb::object(envs_[index]);

    if (request.command == Command::autoreset || request.command == Command::reset) {
      const nb::object keywords =
          request.command == Command::reset ? read_note(env, request) : nb::dict();
      const nb::tuple began = unpack_returned(target.attr(reset_)(**keywords), 2, "reset");
      write_outcome(env, outcome, began[0], began[1], nb::none());
      return;
    }

    const nb::object action = request.command == Command::step_with_array
                                  ? read_action(request, board_.payload(env))
                                  : read_note(env, request);
    const nb::tuple stepped = unpack_returned(target.attr(step_)(action), 5, "step");
    outcome.reward = to_reward(stepped[1]);
    outcome.is_terminated = to_flag(stepped[2]);
    outcome.is_truncated = to_flag(stepped[3]);
    outcome.has_stepped = !stand_in.is_valid();
    if (!resets_in_same_step_ || !(outcome.is_terminated || outcome.is_truncated)) {
      write_outcome(env, outcome, stepped[0], stepped[4], nb::none());
      return;
    }
    // Before the reset, which may write to the same objects.
    const nb::object ending = dumps_(nb::make_tuple(stepped[0], stepped[4]));
    const nb::tuple began = unpack_returned(target.attr(reset_)(), 2, "reset");
    write_outcome(env, outcome, began[0], began[1], ending);
  }

  void write_outcome(std::uint32_t env, Outcome& outcome, nb::handle observation, nb::handle info,
                     nb::handle ending) {
    const Request& request = board_.request(env);
    for (std::size_t index = 0; index < board_.leaves().size(); ++index) {
      const Leaf& leaf = board_.leaves()[index];
      // The board gets it too: the caller may change a batch, and a crash needs this observation.
      std::byte* const row = board_.row(env, request.side, leaf);
      write_leaf(leaf, observation, row);
      if (const std::uint64_t batch = request.writes_batch ? board_.batch_offset(index) : 0) {
        std::byte* const rows =
            board_.pool()->address(batch, board_.num_envs() * leaf.bytes).unwrap();
        std::memcpy(rows + (env * leaf.bytes), row, leaf.bytes);
      }
    }
    const bool has_info = !PyDict_CheckExact(info.ptr()) || PyDict_GET_SIZE(info.ptr()) != 0;
    if (has_info || pickles_observations_ || !ending.is_none()) {
      const nb::object pickled = pickles_observations_ ? dumps_(observation) : nb::none();
      write_note(env, outcome, dumps_(nb::make_tuple(info, pickled, ending)));
    }
  }

  [[nodiscard]] nb::object read_note(std::uint32_t env, const Request& request) const {
    if (request.is_parked) return loads_(parked_.attr("pop")(env));
    return loads_(nb::bytes(board_.payload(env).data(), request.size));
  }

  void write_note(std::uint32_t env, Outcome& outcome, const nb::object& pickled) {
    const auto note = nb::borrow<nb::bytes>(pickled);
    outcome.note_size = note.size();
    outcome.is_parked = note.size() > board_.note(env).size();
    if (outcome.is_parked) {
      parked_[nb::int_(env)] = note;
    } else {
      std::memcpy(board_.note(env).data(), note.data(), note.size());
    }
  }

  Board board_;
  WorkerQueue queue_;
  std::size_t rank_;
  nb::list envs_;
  std::vector<nb::object> stand_ins_;
  nb::dict parked_;
  bool resets_in_same_step_;
  bool pickles_observations_;
  nb::module_ notes_ = nb::module_::import_("baton.envs._notes");
  nb::object dumps_ = notes_.attr("dumps");
  nb::object loads_ = notes_.attr("loads");
  nb::object step_ = nb::steal(PyUnicode_InternFromString("step"));
  nb::object reset_ = nb::steal(PyUnicode_InternFromString("reset"));
};

}  // namespace

void bind_worker_loop(nb::module_& module) {
  nb::class_<WorkerLoop>(module, "EnvLoop")
      .def(nb::init<nb::handle, nb::handle, std::size_t, nb::list, nb::dict>())
      .def("replace_once", &WorkerLoop::replace_once)
      .def("serve", &WorkerLoop::serve);
}

}  // namespace baton::python::envs
