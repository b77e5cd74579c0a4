#pragma once

#include <memory>
#include <unordered_map>

#include "actors/src/hosts/exported_target.hpp"
#include "actors/src/hosts/imported_target.hpp"

namespace baton::detail::hosts {

/// The targets that have been named over one bridge, by handle: an exported target for each of this
/// side's, and an imported target for each of the other's. Both stay until the target has ended.
class RefTable {
 public:
  /// The handle that each side's directory has from the start.
  static constexpr std::uint64_t kDirectory = 1;

  /// Whose handle a ref's `actor` is, which its `node` says. None, if the target has ended.
  enum class Home : std::uint8_t { none = 0, sender = 1, receiver = 2 };

  explicit RefTable(Bridge& bridge) : bridge_(bridge) {}

  /// Enters both directories. `closed` after the node's shutdown.
  Result<void> open();

  void export_refs(OutFrame& frame);
  /// Like the frame's readers, it throws if that is damaged.
  Result<void> import_refs(InFrame& frame);

  /// `malformed` if there is none.
  [[nodiscard]] Result<std::shared_ptr<ExportedTarget>> exported(std::uint64_t handle) const;
  /// Null if there is none, as there may not be for a node that is shutting down.
  [[nodiscard]] std::shared_ptr<ImportedTarget> imported(std::uint64_t handle) const;

  void forget_exported(const ExportedTarget& exported);
  void forget_imported(const ImportedTarget& imported) { imports_.erase(imported.handle()); }

  void for_each_imported(FunctionRef<void(ImportedTarget&)> visit) const;
  void report_holders_lost(const std::string& why) const;
  /// Ends the imported targets, and lets go of this side's targets.
  void close(const Reason& reason);

 private:
  void export_ref(schema::Ref::Builder ref, const std::shared_ptr<Attachment>& attachment);
  /// Null if the other side is to be told that the target has ended.
  std::shared_ptr<ExportedTarget> exported_of(const std::shared_ptr<Target>& target);
  Result<std::shared_ptr<Attachment>> import_ref(schema::Ref::Reader ref);
  std::shared_ptr<ImportedTarget> imported_of(const Profile& profile);

  Bridge& bridge_;
  std::uint64_t last_handle_ = 0;
  std::unordered_map<std::uint64_t, std::shared_ptr<ExportedTarget>> exports_;
  std::unordered_map<const Target*, std::shared_ptr<ExportedTarget>> exports_by_target_;
  std::unordered_map<std::uint64_t, std::shared_ptr<ImportedTarget>> imports_;
};

}  // namespace baton::detail::hosts
