#include "patterns/src/replay/appending.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <functional>
#include <random>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "baton/detail/alias.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::replay {
namespace {

std::uint64_t random_episode() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

constexpr std::uint64_t kMixer = 0x9e37'79b9'7f4a'7c15;

std::uint64_t hash_of_plain_leaf(const Value& leaf) {
  return leaf.visit([]<class T>(const T& held) -> std::uint64_t {
    if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
      return std::hash<T>()(held);
    } else if constexpr (std::same_as<T, Value::Bytes>) {
      return std::hash<std::string_view>()(
          {reinterpret_cast<const char*>(held.data()), held.size()});
    } else if constexpr (std::same_as<T, Value::Numbers>) {
      std::uint64_t sum = 0;
      for (std::size_t index = 0; index < held.size(); ++index) {
        sum = (sum + hash_of_plain_leaf(held[index]) + 1) * kMixer;
      }
      return sum;
    }
    return 0;
  });
}

Result<std::uint64_t> hash_of_leaf(const Value& leaf) {
  if (const auto* tensor = nesting::tensor_in(leaf)) {
    const auto dense = BATON_TRY(BATON_TRY(alias<Tensor>(*tensor).to(cpu())).contiguous());
    return std::hash<std::string_view>()({static_cast<const char*>(dense.data()), dense.nbytes()});
  }
  return hash_of_plain_leaf(leaf);
}

/// Tells the same steps, given again, from the ones after them.
std::uint64_t fingerprint_of(Value& records) {
  std::uint64_t sum = 1;
  const auto walked = nesting::walk(records, [&](const nesting::Part& part) -> Result<void> {
    sum = (sum + BATON_TRY(hash_of_leaf(part.value)) + 1) * kMixer;
    return {};
  });
  return walked.is_ok() ? sum : random_episode();
}

Result<void> check_named_once(std::vector<std::uint64_t> environments) {
  std::ranges::sort(environments);
  const auto twice = std::ranges::adjacent_find(environments);
  if (twice == environments.end()) return {};
  return Error(ErrorKind::invalid_argument, fmt::format("environment {} is named twice", *twice));
}

}  // namespace

Result<std::shared_ptr<Cursors>> Cursors::create(std::span<const std::uint64_t> steps,
                                                 bool is_vector) {
  if (steps.empty() || steps.size() > Replay::kMaxBatch) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("a writer has from 1 to {} environments", Replay::kMaxBatch));
  }
  auto made = std::make_shared<Cursors>();
  made->is_vector_ = is_vector;
  for (const std::uint64_t step : steps) made->environments_.push_back({.cursor = {.step = step}});
  return made;
}

std::vector<std::uint64_t> Cursors::steps() const {
  std::vector<std::uint64_t> steps;
  steps.reserve(environments_.size());
  for (const Environment& each : environments_) steps.push_back(each.cursor.step);
  return steps;
}

Result<void> Cursors::abandon(std::span<const std::uint64_t> environments) {
  BATON_TRY(claim(environments));
  for (const std::uint64_t number : environments) start_episode(environments_[number]);
  if (environments.size() == environments_.size()) unsent_.reset();
  is_busy_ = false;
  return {};
}

Result<void> Cursors::claim(std::span<const std::uint64_t> environments) {
  if (!environments.empty() && std::ranges::max(environments) >= environments_.size()) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("this writer has {} environments, so none has the number {}",
                             environments_.size(), std::ranges::max(environments)));
  }
  // A copy that `fork` has made must not go on with its original's episodes.
  const pid_t process = ::getpid();
  if (is_busy_.exchange(true) && process == process_) {
    return Error(ErrorKind::invalid_argument,
                 "this writer is in another call: give each thread or task a writer of its own");
  }
  if (std::exchange(process_, process) != process) {
    next_episode_ = random_episode();
    cut();
  }
  return {};
}

void Cursors::cut() {
  for (Environment& each : environments_) {
    each.cursor.episode = next_episode_++;
    if (std::exchange(each.was_to_step, false)) ++each.cursor.step;
  }
}

void Cursors::start_episode(Environment& environment) {
  environment = {.cursor = {.episode = next_episode_++}};
}

Result<Appending> Appending::begin(std::shared_ptr<Cursors> cursors,
                                   std::vector<std::uint64_t> stepping,
                                   std::span<const EpisodeEnd> ends) {
  std::vector<std::uint64_t> ending;
  for (const EpisodeEnd& end : ends) ending.push_back(end.environment);
  if (stepping.size() > 1) BATON_TRY(check_named_once(stepping));
  BATON_TRY(check_named_once(ending));

  EpisodeMoves moves{.stepping = stepping.size(), .is_vector = cursors->is_vector_};
  std::vector<std::uint64_t> involved = std::move(stepping);
  std::unordered_map<std::uint64_t, std::uint64_t> places;
  for (std::size_t at = 0; !ends.empty() && at < involved.size(); ++at) places[involved[at]] = at;
  for (const EpisodeEnd& end : ends) {
    const auto [place, is_new] = places.emplace(end.environment, involved.size());
    if (is_new) involved.push_back(end.environment);
    moves.ends.push_back({place->second, end.ending == Ending::terminated});
  }
  BATON_TRY(cursors->claim(involved));

  // An end that failed and is not given again was an end all the same.
  std::ranges::sort(ending);
  for (const std::uint64_t number : involved) {
    Cursors::Environment& environment = cursors->environments_[number];
    const bool is_to_end = std::ranges::binary_search(ending, number);
    if (environment.was_to_end && !is_to_end) cursors->start_episode(environment);
    environment.was_to_end = is_to_end;
  }
  Appending made(std::move(cursors));
  made.environments_ = std::move(involved);
  made.moves_ = std::move(moves);
  return made;
}

Result<void> Appending::send(const ReplayCall& call, Value records, bool is_stacked,
                             std::vector<double> priorities) {
  if (const auto unsent = std::exchange(cursors_->unsent_, std::nullopt);
      unsent && *unsent != fingerprint_of(records)) {
    cursors_->cut();
  }
  for (const std::uint64_t number : environments_) {
    moves_.cursors.push_back(cursors_->environments_[number].cursor);
  }
  turns_ = BATON_TRY(call.append(std::move(records), is_stacked, moves_, std::move(priorities)));
  return {};
}

Result<std::optional<std::uint64_t>> Appending::advance() {
  auto appended = turns_->advance();
  if (appended.is_ok() && *appended) return std::optional(commit(**appended));
  if (appended.is_ok()) return std::optional<std::uint64_t>();
  // Steps that are refused can be put right and given again. Those that had to wait cannot differ.
  if (appended.error().kind() == ErrorKind::timed_out) abandon();
  cursors_.reset();
  return std::move(appended).error();
}

Result<std::uint64_t> Appending::finish() try {
  while (true) {
    if (const auto key = BATON_TRY(advance())) return *key;
  }
} catch (const std::exception&) {  // From the call's `on_tick`.
  abandon();
  throw;
}

void Appending::abandon() {
  if (cursors_ && turns_) {
    cursors_->unsent_ = fingerprint_of(turns_->returned());
    for (const std::uint64_t number : std::span(environments_).first(moves_.stepping)) {
      cursors_->environments_[number].was_to_step = true;
    }
  }
  cursors_.reset();
}

std::uint64_t Appending::commit(const ReplayTable::Appended& appended) {
  for (std::size_t at = 0; at < environments_.size(); ++at) {
    Cursors::Environment& environment = cursors_->environments_[environments_[at]];
    environment.cursor = appended.cursors.at(at);
    environment.was_to_step = false;
    if (environment.was_to_end) cursors_->start_episode(environment);
  }
  cursors_.reset();
  return appended.key;
}

}  // namespace baton::detail::replay
