// The listener's side of discovery.

#include "actors/src/node/core.hpp"
#include "transport/src/tls/tcp.hpp"

namespace baton::detail {
namespace {

/// Imports are answered by threads that may neither copy for long nor run a user's deleter.
Result<Exportable> in_a_pool(const Node& node, Exportable tensor) {
  if (std::visit(is_in_pool, tensor)) return tensor;
  if (const auto* frozen = std::get_if<Tensor>(&tensor)) {
    return BATON_TRY(node.copy_of(*frozen, kNoWait)).freeze();
  }
  return Error(ErrorKind::invalid_argument,
               "a SharedTensor outside a node's pool cannot be exported: make it with node.tensor "
               "or node.copy_of");
}

}  // namespace

Result<void> expose(const Node& node, std::string_view name, StrongRefPtr strong,
                    Protocol offered) {
  return BATON_TRY(NodeAccess::core(node).directory().get())
      ->expose(name, std::move(strong), std::move(offered));
}

Result<TensorExport> export_tensor(const Node& node, Exportable tensor) {
  const auto directory = BATON_TRY(NodeAccess::core(node).directory().get());
  return directory->add_export(BATON_TRY(in_a_pool(node, std::move(tensor))));
}

}  // namespace baton::detail

namespace baton {

Result<void> Node::listen(std::string_view address) const {
  const auto directory = BATON_TRY(core().directory().get());
  if (detail::tls::is_address(address)) return core().other_hosts().listen(address);
  return directory->listen(address);
}

void Node::withdraw(std::string_view name) const {
  if (const auto directory = core().directory().get()) (*directory)->withdraw(name);
}

TensorExport& TensorExport::operator=(TensorExport other) noexcept {
  directory_.swap(other.directory_);
  std::swap(key_, other.key_);
  bytes_.swap(other.bytes_);
  return *this;
}

TensorExport::~TensorExport() {
  const auto directory = directory_.lock();
  if (directory && !directory->inherited()) directory->remove_export(key_);
}

}  // namespace baton
