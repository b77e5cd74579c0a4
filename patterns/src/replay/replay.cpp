#include "baton/replay.hpp"

#include "patterns/src/replay/call.hpp"
#include "patterns/src/replay/loading.hpp"
#include "patterns/src/replay/options.hpp"
#include "patterns/src/replay/packed_strings.hpp"
#include "patterns/src/replay/saver.hpp"
#include "patterns/src/replay/supervised_table.hpp"
#include "patterns/src/replay/table.hpp"

namespace baton {
namespace detail {
namespace {

struct SentReplay {
  ActorRef<ReplayTable> table;
  bool is_supervised = false;
};
BATON_MESSAGE_NAMED(SentReplay, Codec<Replay>::name(), table, is_supervised)

}  // namespace

void Codec<Replay>::write(const Writer& writer, const Replay& replay) {
  Codec<SentReplay>::write(writer, {replay.table_, replay.is_supervised_});
}

Result<Replay> Codec<Replay>::read(const Reader& reader) {
  auto [table, is_supervised] = BATON_TRY(Codec<SentReplay>::read(reader));
  return Replay(std::move(table), is_supervised);
}

}  // namespace detail

Result<Replay> Replay::create(const Node& node, const ReplayOptions& options) {
  BATON_TRY(detail::check_replay_options(options));
  if (options.device) BATON_TRY(node.try_tensor<float>({0}, *options.device));
  // On a thread of its own, since its copies can be long.
  return Replay(BATON_TRY(
      node.spawn<detail::ReplayTable>({.name = options.name, .dedicated_thread = true}, options)));
}

Result<Replay> Replay::load(const Node& node, const std::string& path,
                            std::optional<Device> device) {
  BATON_TRY(detail::ReplayCall::check_may_block());
  auto loading = BATON_TRY(detail::replay::start_load(node, path, device));
  BATON_TRY(loading.done.get());
  return loading.replay;
}

Result<Replay> Replay::supervise(const Supervisor& supervisor, const ReplayOptions& options,
                                 const ReplayFile& file, const ChildOptions& child) {
  return detail::replay::supervise_table(supervisor, options, file, child, {});
}

Result<std::uint64_t> Replay::insert_value(Value records, bool is_stacked,
                                           const InsertOptions& options) const {
  const detail::ReplayCall call(*this, options.timeout);
  return BATON_TRY(call.insert(std::move(records), is_stacked, options.priorities)).finish();
}

Result<ReplayBatch> Replay::sample(std::uint64_t count, Timeout timeout) const {
  auto turns = BATON_TRY(detail::ReplayCall(*this, timeout).sample(count));
  ReplayBatch batch = BATON_TRY(turns.finish());
  BATON_TRY(detail::replay::unpack_strings(batch.records));
  return batch;
}

Result<std::uint64_t> Replay::update_priorities(std::vector<std::uint64_t> keys,
                                                std::vector<double> priorities,
                                                Timeout timeout) const {
  return detail::ReplayCall(*this, timeout).update(std::move(keys), std::move(priorities));
}

Result<void> Replay::close(Timeout timeout) const {
  return detail::ReplayCall(*this, timeout).close();
}

Result<ReplayStats> Replay::stats(Timeout timeout) const {
  return detail::ReplayCall(*this, timeout).stats();
}

Result<void> Replay::save(const std::string& path, Timeout timeout) const {
  BATON_TRY(detail::ReplayCall::check_may_block());
  return BATON_TRY(save_async(path, timeout)).get();
}

Result<Future<void>> Replay::save_async(const std::string& path, Timeout timeout) const {
  return BATON_TRY(detail::replay::start_save(table_, path, timeout)).done;
}

}  // namespace baton
