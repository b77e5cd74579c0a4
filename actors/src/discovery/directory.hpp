#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "actors/src/discovery/unix_listener.hpp"
#include "actors/src/mailbox/mailbox.hpp"
#include "baton/discovery.hpp"

namespace baton::detail {

/// The reply is an `AnyRef`, or `not_found` if the name is not exposed within the patience.
struct LookupRequest {
  std::string name;
  Protocol wanted;
  std::uint64_t patience_ns = 0;
};
BATON_MESSAGE(LookupRequest, name, wanted, patience_ns)

/// The reply is the tensor, or `not_found`.
struct ImportRequest {
  std::uint64_t key_high = 0;
  std::uint64_t key_low = 0;
};
BATON_MESSAGE(ImportRequest, key_high, key_low)

/// What a node offers to programs that did not start it: actors by name and tensors by key. It
/// answers on whichever thread brings the request, so busy workers delay no lookup.
class Directory final : public Mailbox {
 public:
  static constexpr std::size_t kMaxNameBytes = 200;
  static constexpr std::size_t kMaxNames = 1U << 16;
  static constexpr std::size_t kMaxExports = 1U << 20;
  /// Past this many, a lookup is told that the directory is `full`, and asks again.
  static constexpr std::size_t kMaxHeld = 4096;
  /// A lookup with more patience asks again, so that one whose node has died is soon forgotten.
  static constexpr std::chrono::seconds kLongestHold{1};

  static Profile profile_at(NodeId node);
  static Result<void> check_name(std::string_view name);

  explicit Directory(Messaging& messaging);

  Result<void> listen(std::string_view address) { return unix_listener_->listen(address); }
  Result<void> expose(std::string_view name, StrongRefPtr strong, Protocol offered);
  void withdraw(std::string_view name);
  Result<TensorExport> add_export(Exportable tensor);
  void remove_export(ExportKey key);

  /// No peer can end it.
  void obey(Command /*command*/) override {}

 private:
  /// An exposed actor, which is monitored for as long as this lives.
  class Entry {
   public:
    Entry(StrongRefPtr strong, Protocol offered, UniqueFunction<void()> on_end);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    [[nodiscard]] bool has_ended() const { return strong_ref_->target()->reason().has_value(); }
    void answer(const Protocol& wanted, Responder& responder) const;

   private:
    StrongRefPtr strong_ref_;
    Protocol offered_;
    CafActor::MonitorId monitor_;
  };

  struct Held {
    Protocol wanted;
    Responder responder;
    Timers::Key deadline;
  };
  using HeldKey = std::pair<std::string, std::uint64_t>;

  void attend() override;
  void on_unreferenced() override {}
  void finish(Reason reason) override;

  Result<void> serve(Envelope& request);
  Result<void> serve_lookup(LookupRequest request, Responder& responder);
  Result<void> serve_import(ImportRequest request, Responder& responder);
  void give_up(const HeldKey& key);
  void remove_if_ended(const std::string& name);
  /// Needs the lock.
  [[nodiscard]] Error no_such_name(std::string_view name) const;
  [[nodiscard]] std::weak_ptr<Directory> weak_self();

  std::shared_ptr<UnixListener> unix_listener_;

  // Nothing is answered or destroyed under this lock: either can come back here.
  std::mutex entries_mutex_;
  std::map<std::string, std::shared_ptr<const Entry>, std::less<>> names_;
  std::map<ExportKey, Exportable> exports_;
  std::map<HeldKey, Held> held_;
  std::uint64_t last_held_ = 0;
};

/// A node's one directory, which is made when it is first needed.
class LazyDirectory {
 public:
  explicit LazyDirectory(Messaging& messaging) : messaging_(messaging) {}

  /// `closed` after the node's shutdown.
  Result<std::shared_ptr<Directory>> get();

 private:
  Messaging& messaging_;
  std::mutex mutex_;
  std::weak_ptr<Directory> directory_;
};

}  // namespace baton::detail
