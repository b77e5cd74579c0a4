#include "actors/src/gpu/block_storage.hpp"
#include "baton/node.hpp"

namespace baton {

bool is_in_pool(const AnyTensor& tensor) noexcept {
  const auto& storage = detail::TensorAccess::storage(tensor);
  if (const auto* lent = dynamic_cast<const detail::Lent*>(storage.get())) {
    return !lent->block().inherited();
  }
  return tensor.numel() == 0 || detail::lendable_of(*storage) != nullptr;
}

}  // namespace baton
