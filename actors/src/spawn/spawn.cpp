#include "actors/src/spawn/spawn.hpp"

#include <fmt/core.h>

#include <sstream>

#include "actors/src/node/core.hpp"
#include "actors/src/spawn/placement.hpp"
#include "actors/src/supervision/supervised_spawn.hpp"

namespace baton::detail {

std::string ChildConfig::to_text() const {
  auto text =
      fmt::format("{} {} {} {} {} {} {}", socket, options.threads, options.pool_bytes,
                  options.stall_after.length().count(), options.stop_timeout.length().count(),
                  options.gpu.pool_bytes, static_cast<unsigned>(options.gpu.sharing));
  for (const uid_t user : options.trusted_users) text += fmt::format(" {}", user);
  const HostOptions& hosts = options.hosts;
  // The word ends the list of users, and the folder takes all the rest.
  return fmt::format("{} hosts {} {:d} {}", text, hosts.lost_after.length().count(), hosts.unpickle,
                     hosts.credentials);
}

std::optional<ChildConfig> ChildConfig::from_text(const std::string& text) {
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  ChildConfig parsed;
  std::int64_t stall_after = 0;
  std::int64_t stop_timeout = 0;
  unsigned sharing = 0;
  if (!(in >> parsed.socket >> parsed.options.threads >> parsed.options.pool_bytes >> stall_after >>
        stop_timeout >> parsed.options.gpu.pool_bytes >> sharing)) {
    return std::nullopt;
  }
  parsed.options.stall_after = std::chrono::nanoseconds(stall_after);
  parsed.options.stop_timeout = std::chrono::nanoseconds(stop_timeout);
  parsed.options.gpu.sharing = static_cast<GpuSharing>(sharing);
  for (uid_t user = 0; in >> user;) parsed.options.trusted_users.push_back(user);

  in.clear();
  std::string word;
  std::int64_t lost_after = 0;
  bool unpickle = false;
  if (!(in >> word >> lost_after >> unpickle) || word != "hosts") return std::nullopt;
  parsed.options.hosts = {.lost_after = std::chrono::nanoseconds(lost_after), .unpickle = unpickle};
  std::getline(in.ignore(), parsed.options.hosts.credentials, '\0');
  return parsed;
}

Result<NewActor> NewActor::create(Messaging& messaging, SpawnOptions options,
                                  const std::string& type, std::uint64_t number, bool is_internal,
                                  MakeBehavior make) {
  if (messaging.runtime.inherited()) return Generation::error();
  if (options.name.empty()) options.name = type.substr(0, SpawnOptions::kMaxNameBytes);
  BATON_TRY(check(options));
  std::unique_ptr<Behavior> behavior;
  try {
    const auto restore = [outer = std::exchange(rank_in_construction, options.rank)](auto* rank) {
      *rank = outer;
    };
    const std::unique_ptr<std::optional<std::uint32_t>, decltype(restore)> scope(
        &rank_in_construction, restore);
    behavior = BATON_TRY(make());
  } catch (const Error& error) {
    return error.context("the constructor of " + in_quotes(options.name) + " threw");
  } catch (...) {
    return Error(fmt::format("the constructor of {} threw: {}", in_quotes(options.name),
                             printable(current_exception_text())));
  }
  auto actor = std::make_shared<Actor>(messaging,
                                       Profile{.id = {.number = number},
                                               .name = std::move(options.name),
                                               .capacity = options.mailbox,
                                               .overflow = options.overflow,
                                               .is_actor = true,
                                               .on_worker = !options.dedicated_thread,
                                               .counts_losses = !is_internal,
                                               .rank = options.rank},
                                       std::move(behavior), options.max_concurrency);
  auto strong = BATON_TRY(actor->open());
  return NewActor{std::move(actor), std::move(strong)};
}

Result<StrongRefPtr> spawn_here(const Node& node, const SpawnOptions& options,
                                const std::type_info& type, MakeBehavior make, bool is_internal) {
  Messaging& messaging = NodeAccess::core(node).messaging();
  auto* supervised = SupervisedSpawn::take();  // Before a constructor can spawn another.
  BATON_TRY(check_is_unplaced(options));
  auto created = BATON_TRY(NewActor::create(
      messaging, options, options.name.empty() ? type_name(type) : "", 0, is_internal, make));
  Result<StrongRefPtr> lasting = StrongRefPtr();
  if (supervised != nullptr)
    lasting = supervised->lasting_ref(messaging, options, created.actor->profile().name);
  if (lasting.is_ok()) created.actor->set_lasting_ref(*lasting);
  created.actor->start();
  if (lasting.is_err()) return lasting;
  return std::move(created.strong);
}

}  // namespace baton::detail
