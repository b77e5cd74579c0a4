// The caller's side of `baton.envs.VectorEnv`. An environment is idle, posted, or ready with an
// outcome that the caller has not accepted. Each change of that is one call, so Ctrl-C splits none.

#include <fmt/core.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "python/src/bindings.hpp"
#include "python/src/envs/arrays.hpp"
#include "python/src/envs/caller_queues.hpp"
#include "python/src/envs/pool_batches.hpp"

namespace baton::python::envs {
namespace {

using EnvIds = std::vector<std::uint32_t>;

/// How often a caller that waits looks for workers that have died or hang.
constexpr std::chrono::milliseconds kWatchPeriod{20};

Board new_board(nb::handle plan, nb::handle memory) {
  Board board(plan);
  board.place_in(memory);
  board.initialize();
  return board;
}

class Dispatcher {
 public:
  Dispatcher(nb::handle plan, nb::handle memory)
      : board_(new_board(plan, memory)),
        queues_(board_, nb::cast<bool>(plan.attr("has_core_for_each"))),
        batches_(board_),
        envs_(board_.num_envs()),
        all_(board_.num_envs()),
        steps_(board_.num_workers()),
        resets_in_next_step_(nb::cast<bool>(plan.attr("resets_in_next_step"))),
        resets_in_same_step_(nb::cast<bool>(plan.attr("resets_in_same_step"))),
        takes_array_(nb::cast<bool>(plan.attr("takes_array"))) {
    import_numpy_api();
    std::iota(all_.begin(), all_.end(), 0U);
    for (std::size_t rank = 0; rank < board_.num_workers(); ++rank) {
      for (const std::uint32_t env : envs_of(rank)) envs_[env].rank = rank;
      queues_.start_over(rank, nb::none());
    }
  }

  /// For a worker's new process. What its environments have not had accepted is asked of it again,
  /// or without `serve` is withdrawn.
  void connect(std::size_t rank, const nb::object& serve) {
    queues_.start_over(rank, serve);
    for (const std::uint32_t env : envs_of(rank)) {
      if (envs_[env].state == State::idle) continue;
      enter(env, serve.is_none() ? State::idle : State::posted);
      if (!serve.is_none()) queues_.push(rank, env);
    }
    queues_.flush();
  }

  void recall(std::size_t rank) const { queues_.recall(rank); }

  /// Steps those environments, or all. False, with nothing done, unless `actions` is a plain array,
  /// they may all step, and this is the process that made the board.
  bool post_array(nb::handle actions, const std::optional<EnvIds>& chosen) {
    const EnvIds& ids = chosen ? *chosen : all_;
    ActionRows rows;
    if (!takes_array_ || ::getpid() != owner_ ||
        !std::ranges::all_of(ids, [&](std::uint32_t env) { return may_step(env); }) ||
        !rows.open(actions, ids.size(), board_.payload(0).size())) {
      return false;
    }
    has_whole_batch_ = !chosen && batches_.prepare();
    for (std::size_t row = 0; row < ids.size(); ++row) {
      rows.write(row, post(ids[row], Command::step_with_array), board_.payload(ids[row]));
    }
    queues_.flush();
    return true;
  }

  /// Steps or resets idle environments, each by a note, which is `None` if the worker has it.
  void post_notes(const EnvIds& ids, const nb::list& notes, bool is_reset) {
    has_whole_batch_ = ids.size() == envs_.size() && batches_.prepare();
    for (std::size_t row = 0; row < ids.size(); ++row) {
      Request& request = post(ids[row], is_reset ? Command::reset : Command::step_with_note);
      request.is_parked = notes[row].is_none();
      if (request.is_parked) continue;
      const auto note = nb::cast<nb::bytes>(notes[row]);
      request.size = std::min(note.size(), note_capacity());
      std::memcpy(board_.payload(ids[row]).data(), note.data(), request.size);
    }
    queues_.flush();
  }

  [[nodiscard]] std::size_t note_capacity() const { return board_.payload(0).size(); }

  /// Waits until `count` are ready, or by default until none is posted. False if it is time to look
  /// after the workers first, or to `supply` notes.
  bool wait(std::optional<std::size_t> count) {
    const bool needs_all = !count || *count >= count_of(State::ready) + count_of(State::posted);
    // A wait for a few may never be long, while the worker of the others hangs.
    if (needs_all || !watch_at_) watch_at_ = Clock::now() + kWatchPeriod;
    const auto deadline = *watch_at_;
    for (poll(); count_of(State::posted) != 0; poll()) {
      if (Clock::now() >= deadline) {
        watch_at_.reset();
        queues_.flush();
        return false;
      }
      if (!needs_all && count_of(State::ready) >= *count) break;
      queues_.await_outcomes(
          needs_all ? std::nullopt : std::optional(*count - count_of(State::ready)), deadline);
    }
    return !may_lack_notes_ || lacking_notes().empty();
  }

  /// The ready environments, the earliest first.
  [[nodiscard]] EnvIds ready() const {
    EnvIds ids = where([&](std::uint32_t env) { return envs_[env].state == State::ready; });
    std::ranges::sort(ids, {}, [&](std::uint32_t env) { return newest(env).finished_at; });
    return ids;
  }
  [[nodiscard]] EnvIds unaccepted() const {
    return where([&](std::uint32_t env) { return envs_[env].state != State::idle; });
  }
  /// The idle ones that only the user's reset lets step again.
  [[nodiscard]] EnvIds needing_reset() const {
    return where(
        [&](std::uint32_t env) { return envs_[env].state == State::idle && !may_step(env); });
  }
  /// The ready ones whose outcome ends an episode.
  [[nodiscard]] EnvIds ending() const {
    return where(
        [&](std::uint32_t env) { return envs_[env].state == State::ready && ends(newest(env)); });
  }
  /// Those that have had an outcome accepted.
  [[nodiscard]] EnvIds begun() const {
    return where([&](std::uint32_t env) { return envs_[env].has_begun; });
  }
  /// The ready ones whose note is still parked in their worker.
  EnvIds lacking_notes() {
    EnvIds ids = where([&](std::uint32_t env) {
      return envs_[env].state == State::ready && newest(env).is_parked && !envs_[env].parked_note;
    });
    may_lack_notes_ = !ids.empty();
    return ids;
  }
  void supply(std::uint32_t env, nb::bytes note) { envs_.at(env).parked_note = std::move(note); }

  /// Makes those ready environments idle, or all, and gives a row and a note for each that has one.
  /// If one has raised, it alone becomes idle, and this raises the same.
  nb::list accept(const std::optional<EnvIds>& chosen) {
    const EnvIds& ids = chosen ? *chosen : all_;
    const bool has_whole_batch = std::exchange(has_whole_batch_, false);
    for (const std::uint32_t env : ids) {
      if (envs_.at(env).state != State::ready) {
        throw Error(ErrorKind::invalid_argument, fmt::format("environment {} has no result", env));
      }
      if (newest(env).has_raised) {
        const nb::object note = note_of(env);
        enter(env, State::idle);
        nb::module_::import_("baton.envs._notes").attr("raise_exception")(note, env);
      }
    }
    nb::list notes;
    for (std::size_t row = 0; row < ids.size(); ++row) {
      const Outcome& outcome = newest(ids[row]);
      if (outcome.note_size != 0) notes.append(nb::make_tuple(row, note_of(ids[row])));
      Env& env = envs_[ids[row]];
      steps_[env.rank] += outcome.has_stepped ? 1 : 0;
      env.has_ended = ends(outcome);
      env.has_begun = true;
      env.side ^= 1U;
      enter(ids[row], State::idle);
    }
    may_take_batch_ = has_whole_batch && !chosen;
    return notes;
  }

  /// The leaves, rewards, terminations and truncations that were last accepted, in new arrays.
  nb::tuple gather(const std::optional<EnvIds>& chosen) {
    const EnvIds& ids = chosen ? *chosen : all_;
    const bool may_take_batch = std::exchange(may_take_batch_, false) && !chosen;
    nb::list leaves;
    for (std::size_t index = 0; index < board_.leaves().size(); ++index) {
      const nb::object written = may_take_batch ? batches_.take(index) : nb::object();
      leaves.append(written.is_valid() ? written : copy_rows(board_.leaves()[index], ids));
    }
    const nb::object rewards = new_rewards(ids.size());
    const nb::object terminations = new_flags(ids.size());
    const nb::object truncations = new_flags(ids.size());
    for (std::size_t row = 0; row < ids.size(); ++row) {
      const Outcome& outcome = board_.outcome(ids[row], envs_.at(ids[row]).side);
      reinterpret_cast<double*>(data_of(rewards))[row] = outcome.reward;
      reinterpret_cast<bool*>(data_of(terminations))[row] = outcome.is_terminated;
      reinterpret_cast<bool*>(data_of(truncations))[row] = outcome.is_truncated;
    }
    return nb::make_tuple(leaves, rewards, terminations, truncations);
  }

  /// How many outcomes a worker's process has given, and the environment that it is at, if any.
  nb::tuple progress(std::size_t rank) {
    poll();
    const auto& waiting = queues_.waiting(rank);
    return nb::make_tuple(queues_.taken(rank),
                          waiting.empty() ? std::nullopt : std::optional(waiting.front()));
  }
  /// How many true steps of a worker's environments have been accepted.
  [[nodiscard]] std::uint64_t steps(std::size_t rank) const { return steps_.at(rank); }

 private:
  enum class State : std::uint8_t { idle, posted, ready };

  struct Env {
    std::size_t rank = 0;
    State state = State::idle;
    std::uint8_t side = 0;  // Of the outcome that was last accepted.
    bool has_begun = false;
    bool has_ended = false;
    nb::object parked_note;
  };

  static bool ends(const Outcome& outcome) { return outcome.is_terminated || outcome.is_truncated; }

  [[nodiscard]] std::span<const std::uint32_t> envs_of(std::size_t rank) const {
    const std::uint32_t first = board_.first_env(rank);
    return std::span(all_).subspan(first, board_.first_env(rank + 1) - first);
  }
  template <class Predicate>
  [[nodiscard]] EnvIds where(Predicate predicate) const {
    EnvIds ids;
    std::ranges::copy_if(all_, std::back_inserter(ids), predicate);
    return ids;
  }
  [[nodiscard]] const Outcome& newest(std::uint32_t env) const {
    return board_.outcome(env, envs_[env].side ^ 1U);
  }
  [[nodiscard]] bool may_step(std::uint32_t env) const {
    return envs_.at(env).state == State::idle &&
           (!envs_[env].has_ended || resets_in_next_step_ || resets_in_same_step_);
  }

  std::size_t& count_of(State state) { return counts_.at(static_cast<std::size_t>(state)); }
  void enter(std::uint32_t env, State state) {
    --count_of(std::exchange(envs_[env].state, state));
    ++count_of(state);
    envs_[env].parked_note.reset();
  }

  Request& post(std::uint32_t id, Command command) {
    const Env& env = envs_.at(id);
    if (env.state != State::idle) {
      throw Error(ErrorKind::invalid_argument, fmt::format("environment {} is not idle", id));
    }
    const bool is_autoreset = command != Command::reset && env.has_ended && resets_in_next_step_;
    Request& request = board_.request(id);
    request = {};
    request.command = is_autoreset ? Command::autoreset : command;
    request.side = env.side ^ 1U;
    request.writes_batch = has_whole_batch_;
    may_take_batch_ = false;
    enter(id, State::posted);
    queues_.push(env.rank, id);
    return request;
  }

  void poll() {
    queues_.poll([&](std::uint32_t env) {
      enter(env, State::ready);
      may_lack_notes_ = may_lack_notes_ || newest(env).is_parked;
    });
  }

  [[nodiscard]] nb::object note_of(std::uint32_t env) const {
    if (envs_[env].parked_note) return envs_[env].parked_note;
    const auto note = board_.note(env);
    return nb::bytes(note.data(), std::min<std::size_t>(newest(env).note_size, note.size()));
  }

  [[nodiscard]] nb::object copy_rows(const Leaf& leaf, const EnvIds& ids) const {
    nb::object batch = new_batch(leaf, ids.size());
    std::byte* row = data_of(batch);
    for (const std::uint32_t env : ids) {
      std::memcpy(row, board_.row(env, envs_.at(env).side, leaf), leaf.bytes);
      row += leaf.bytes;
    }
    return batch;
  }

  Board board_;
  CallerQueues queues_;
  PoolBatches batches_;
  std::vector<Env> envs_;
  EnvIds all_;
  std::array<std::size_t, 3> counts_{envs_.size(), 0, 0};
  std::vector<std::uint64_t> steps_;
  bool resets_in_next_step_;
  bool resets_in_same_step_;
  bool takes_array_;
  pid_t owner_ = ::getpid();
  std::optional<Clock::time_point> watch_at_;
  bool may_lack_notes_ = false;
  bool has_whole_batch_ = false;  // All the requests are to write to `batches_`.
  bool may_take_batch_ = false;   // And those are the outcomes that were last accepted.
};

}  // namespace

void bind_dispatcher(nb::module_& module) {
  const auto or_none = nb::arg().none();
  nb::class_<Dispatcher>(module, "EnvDispatcher")
      .def(nb::init<nb::handle, nb::handle>())
      .def_static("board_bytes", [](nb::handle plan) { return Board(plan).bytes(); })
      .def_static("usable_cores", [] { return detail::CpuLimits().cores(); })
      .def("connect", &Dispatcher::connect, nb::arg(), or_none)
      .def("recall", &Dispatcher::recall)
      .def("post_array", &Dispatcher::post_array, or_none, or_none)
      .def("post_notes", &Dispatcher::post_notes)
      .def("note_capacity", &Dispatcher::note_capacity)
      .def("wait", &Dispatcher::wait, or_none)
      .def("ready", &Dispatcher::ready)
      .def("unaccepted", &Dispatcher::unaccepted)
      .def("needing_reset", &Dispatcher::needing_reset)
      .def("ending", &Dispatcher::ending)
      .def("begun", &Dispatcher::begun)
      .def("lacking_notes", &Dispatcher::lacking_notes)
      .def("supply", &Dispatcher::supply)
      .def("accept", &Dispatcher::accept, or_none)
      .def("gather", &Dispatcher::gather, or_none)
      .def("progress", &Dispatcher::progress)
      .def("steps", &Dispatcher::steps);
}

}  // namespace baton::python::envs
