#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "baton/node.hpp"

// How programs that did not start each other meet. <baton/node.hpp> describes each member of `Node`
// that is defined here.

namespace baton {
namespace detail {

class Directory;

struct ExportKey {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  friend auto operator<=>(const ExportKey&, const ExportKey&) = default;
};

using Exportable = std::variant<Tensor, SharedTensor>;

Result<void> expose(const Node& node, std::string_view name, StrongRefPtr strong, Protocol offered);
Result<StrongRefPtr> lookup(const Node& node, std::string_view address, std::string_view name,
                            const Protocol& wanted, Timeout timeout);
Result<TensorExport> export_tensor(const Node& node, Exportable tensor);
/// The envelope holds the kind of tensor that was exported.
Result<EnvelopePtr> import_tensor(const Node& node, std::span<const std::byte> bytes,
                                  Timeout timeout);

template <class Ref>
Protocol protocol_of_ref() {
  static_assert(std::derived_from<Ref, AnyRef>,
                "Only an ActorRef, a Recipient or an AnyRef can be exposed and looked up.");
  if constexpr (std::same_as<Ref, AnyRef>) {
    return {};
  } else {
    return RefAccess::protocol<Ref>();
  }
}

template <class Kind>
constexpr void check_exportable() {
  static_assert(std::same_as<Kind, Tensor> || std::same_as<Kind, SharedTensor>,
                "An export may have many importers: freeze() or share() a TensorMut first.");
}

}  // namespace detail

/// Keeps a tensor on offer to whoever has its `bytes()`. Once this is destroyed, or its node shuts
/// down, imports fail with `not_found`; what was imported before stays valid.
class [[nodiscard("dropping it withdraws the tensor")]] TensorExport {
 public:
  static constexpr std::size_t kMaxBytes = 4096;

  TensorExport(TensorExport&&) noexcept = default;
  TensorExport& operator=(TensorExport other) noexcept;
  ~TensorExport();

  /// What `Node::import_tensor` takes. Empty once this has been moved from.
  [[nodiscard]] std::span<const std::byte> bytes() const& noexcept { return bytes_; }
  void bytes() const&& = delete;  // The export would end at once: name it first.

 private:
  friend detail::Directory;
  TensorExport(std::weak_ptr<detail::Directory> directory, detail::ExportKey key,
               std::vector<std::byte> bytes) noexcept
      : directory_(std::move(directory)), key_(key), bytes_(std::move(bytes)) {}

  std::weak_ptr<detail::Directory> directory_;
  detail::ExportKey key_;
  std::vector<std::byte> bytes_;
};

template <class Ref>
Result<void> Node::expose(std::string_view name, const Ref& ref) const {
  return detail::expose(*this, name, detail::RefAccess::strong_ref(ref),
                        detail::protocol_of_ref<Ref>());
}

template <class Ref>
Result<Ref> Node::lookup(std::string_view address, std::string_view name, Timeout timeout) const {
  return as<Ref>(detail::lookup(*this, address, name, detail::protocol_of_ref<Ref>(), timeout));
}

template <class Kind>
Result<TensorExport> Node::export_tensor(Kind tensor) const {
  detail::check_exportable<Kind>();
  return detail::export_tensor(*this, std::move(tensor));
}

template <class Kind>
Result<Kind> Node::import_tensor(std::span<const std::byte> bytes, Timeout timeout) const {
  detail::check_exportable<Kind>();
  const auto envelope = BATON_TRY(detail::import_tensor(*this, bytes, timeout));
  return detail::open<Kind>(*envelope);
}

}  // namespace baton
