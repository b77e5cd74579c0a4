// The caller's side of discovery.

#include <fmt/core.h>

#include <algorithm>

#include "actors/src/discovery/call.hpp"
#include "actors/src/discovery/export_handle.hpp"
#include "actors/src/node/core.hpp"
#include "actors/src/remote/proxy.hpp"
#include "transport/src/tls/tcp.hpp"

namespace baton::detail {
namespace {

using std::chrono::nanoseconds;

/// One lookup or import: its deadline, and its pauses between tries.
class Search {
 public:
  static Result<Search> begin(Core& core, Timeout timeout) {
    auto own = BATON_TRY(core.directory().get());
    if (this_thread.worker_of != nullptr) {
      return wait_error(Scheduler::Woke::would_block, "another node", "do it before spawning");
    }
    return Search(core, std::move(own), core.timers().deadline_after(timeout));
  }

  [[nodiscard]] nanoseconds time_left() const {
    return std::max<nanoseconds>(deadline_ - core().timers().now(), nanoseconds(0));
  }

  /// Null if it is known only by its address.
  [[nodiscard]] std::shared_ptr<Peer> known(NodeId node) const {
    Transport& transport = core().transport();
    return node == transport.self()->id() ? transport.self() : transport.peers().find(node);
  }

  [[nodiscard]] Result<std::shared_ptr<Peer>> call(std::string_view address) const {
    return detail::call(core(), core().manual(), address, answer_by());
  }

  [[nodiscard]] std::shared_ptr<Target> directory_of(const std::shared_ptr<Peer>& node) const {
    if (node == core().transport().self()) return own_;
    return core().remotes().proxy(node, Directory::profile_at(node->id()));
  }

  [[nodiscard]] Result<std::shared_ptr<Target>> directory_at(std::string_view address) const {
    if (tls::is_address(address)) return core().other_hosts().call(address, answer_by());
    return directory_of(BATON_TRY(call(address)));
  }

  template <class Request>
  [[nodiscard]] Result<EnvelopePtr> ask(const std::shared_ptr<Target>& directory,
                                        Request message) const {
    TypedEnvelope<Request> typed(std::move(message));
    auto reply = request(directory->strong_ref(), typed, answer_by() - core().timers().now(), true);
    return await_reply(reply, Timeout::never());
  }

  /// Fails once the deadline has passed, saying what was `missing`, or if the wait is interrupted.
  Result<void> pause(const Error& missing) {
    const bool is_late = time_left().count() == 0;
    BATON_TRY(sleep_until(std::min(deadline_, core().timers().now() + pause_)));
    if (is_late) return Error(ErrorKind::timed_out, "timed out: " + missing.message());
    pause_ = std::min(2 * pause_, core().scheduler().is_manual() ? kLongestLeap : kLongestPause);
    return {};
  }

  /// Tells this node's own shutdown, or its actor's kill, from the end of the other node.
  [[nodiscard]] Result<void> check_interrupted() const { return sleep_until(Deadline()); }

 private:
  /// How long past the deadline a node that is there may take to answer. Without it, a search with
  /// no time to wait could find nothing, and one that ran out could not say what was missing.
  static constexpr std::chrono::seconds kGrace{1};
  /// No event announces that an address has been taken.
  static constexpr std::chrono::milliseconds kLongestPause{32};
  /// A manual node with links waits for them, in real time, at each pause: it must make few.
  static constexpr std::chrono::milliseconds kLongestLeap = std::chrono::hours(1);

  Search(Core& core, std::shared_ptr<Directory> own, Deadline deadline)
      : core_(core), own_(std::move(own)), deadline_(deadline) {}

  [[nodiscard]] Core& core() const { return core_; }
  [[nodiscard]] Deadline answer_by() const {
    return deadline_ == kNever ? kNever : deadline_ + kGrace;
  }

  [[nodiscard]] Result<void> sleep_until(Deadline time) const {
    const auto woke = core().scheduler().stand_by(own_->ended(), time,
                                                  [&](bool /*last*/) { return own_->is_closed(); });
    if (woke == Scheduler::Woke::timed_out) return {};
    return wait_error(Scheduler::Woke::interrupted, "another node", "");
  }

  Core& core_;
  std::shared_ptr<Directory> own_;
  Deadline deadline_;
  std::chrono::milliseconds pause_{1};
};

/// Whether the other node was there, but too busy or on its way out.
bool was_cut_short(const Error& error) {
  return error.kind() == ErrorKind::full || error.kind() == ErrorKind::closed;
}

Result<StrongRefPtr> ask_for_name(const Search& search, std::string_view address,
                                  std::string_view name, const Protocol& wanted) {
  const auto directory = BATON_TRY(search.directory_at(address));
  const auto patience = static_cast<std::uint64_t>(search.time_left().count());
  const auto reply =
      BATON_TRY(search.ask(directory, LookupRequest{std::string(name), wanted, patience}));
  const auto ref = BATON_TRY(open<AnyRef>(*reply));
  return RefAccess::strong_ref(ref);
}

Result<StrongRefPtr> find_actor(Core& core, std::string_view address, std::string_view name,
                                const Protocol& wanted, Timeout timeout) {
  BATON_TRY(Directory::check_name(name));
  auto search = BATON_TRY(Search::begin(core, timeout));
  while (true) {
    auto strong = ask_for_name(search, address, name, wanted);
    if (strong.is_ok()) return strong;
    if (strong.error().kind() != ErrorKind::not_found && !was_cut_short(strong.error()))
      return strong;
    BATON_TRY(search.pause(strong.error()));
  }
}

Error exporter_is_gone() {
  return {ErrorKind::not_found,
          "the exporter has ended, or is out of reach: across containers, it must listen at a "
          "unix: address before it exports"};
}

Result<std::shared_ptr<Peer>> find_exporter(const Search& search, const ExportHandle& handle) {
  if (auto node = search.known(handle.node)) return node;
  Error failure = exporter_is_gone();
  for (const auto& address : handle.addresses) {
    auto node = search.call(address);
    if (node.is_ok() && (*node)->id() == handle.node) return node;
    if (node.is_err() && node.error().kind() != ErrorKind::not_found) failure = node.error();
  }
  return failure;
}

Result<EnvelopePtr> find_tensor(Core& core, std::span<const std::byte> bytes, Timeout timeout) {
  const auto handle = BATON_TRY(ExportHandle::from_bytes(bytes));
  auto search = BATON_TRY(Search::begin(core, timeout));
  auto node = find_exporter(search, handle);
  while (node.is_err() && was_cut_short(node.error())) {
    BATON_TRY(search.pause(node.error()));
    node = find_exporter(search, handle);
  }
  auto reply = search.ask(search.directory_of(BATON_TRY(node)),
                          ImportRequest{handle.key.high, handle.key.low});
  if (reply.is_ok() || reply.error().kind() != ErrorKind::closed) return reply;
  BATON_TRY(search.check_interrupted());
  return exporter_is_gone();
}

}  // namespace

Result<StrongRefPtr> lookup(const Node& node, std::string_view address, std::string_view name,
                            const Protocol& wanted, Timeout timeout) {
  auto strong = find_actor(NodeAccess::core(node), address, name, wanted, timeout);
  if (strong.is_ok()) return strong;
  return strong.error().context(
      fmt::format("cannot look up {} at {}", in_quotes(name), in_quotes(address)));
}

Result<EnvelopePtr> import_tensor(const Node& node, std::span<const std::byte> bytes,
                                  Timeout timeout) {
  auto tensor = find_tensor(NodeAccess::core(node), bytes, timeout);
  if (tensor.is_ok()) return tensor;
  return tensor.error().context("cannot import a tensor");
}

}  // namespace baton::detail
