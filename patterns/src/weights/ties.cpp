#include "patterns/src/weights/ties.hpp"

#include <cstring>
#include <unordered_map>

#include "patterns/src/weights/metadata_keys.hpp"

namespace baton::detail::weights {
namespace {

/// How much of a GPU's tensor is on the host at a time, to be compared.
constexpr std::int64_t kComparedElements = 1 << 20;

Result<Tensor> piece_on_host(const Tensor& tensor, std::int64_t start, const Node& node) {
  const Tensor flat = BATON_TRY(tensor.reshape({tensor.numel()}));
  Tensor piece = BATON_TRY(flat.slice(0, start, start + kComparedElements));
  if (piece.device() == cpu()) return piece;
  return BATON_TRY(node.copy_of(piece, cpu())).freeze();
}

/// Both are contiguous.
Result<bool> can_be_tied(const Tensor& first, const Tensor& second, const Node& node) {
  if (first.dtype() != second.dtype() || first.shape() != second.shape() ||
      first.device() != second.device()) {
    return false;
  }
  for (std::int64_t start = 0; start < first.numel(); start += kComparedElements) {
    const Tensor one = BATON_TRY(piece_on_host(first, start, node));
    const Tensor other = BATON_TRY(piece_on_host(second, start, node));
    const auto bytes = BATON_TRY(one.bytes());
    const auto other_bytes = BATON_TRY(other.bytes());
    if (std::memcmp(bytes.data(), other_bytes.data(), bytes.size()) != 0) return false;
  }
  return true;
}

}  // namespace

TieKey tie_key_of(const Tensor& tensor) {
  const Shape shape = tensor.shape();
  const Shape strides = tensor.strides();
  return {tensor.data(),
          tensor.dtype(),
          {shape.begin(), shape.end()},
          {strides.begin(), strides.end()}};
}

std::map<std::string, std::string> describe_ties(const std::map<std::string, Tensor>& tensors) {
  // Most tensors start at an address of their own, and so need no key.
  std::unordered_map<const void*, int> starting_at(tensors.size());
  for (const auto& [name, tensor] : tensors) ++starting_at[tensor.data()];

  std::map<TieKey, std::string> first_names;
  std::map<std::string, std::string> entries;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.numel() == 0 || starting_at[tensor.data()] == 1) continue;
    const auto [first, is_new] = first_names.try_emplace(tie_key_of(tensor), name);
    if (!is_new) entries.emplace(std::string(kTiePrefix) + name, first->second);
  }
  return entries;
}

Result<void> restore_ties(WeightsVersion& version, const Node& node) {
  auto entry = version.metadata.lower_bound(std::string(kTiePrefix));
  while (entry != version.metadata.end() && entry->first.starts_with(kTiePrefix)) {
    const auto tied = version.tensors.find(entry->first.substr(kTiePrefix.size()));
    const auto first = version.tensors.find(entry->second);
    entry = version.metadata.erase(entry);
    if (tied == version.tensors.end() || first == version.tensors.end()) continue;
    const bool is_same = BATON_TRY(can_be_tied(first->second, tied->second, node));
    if (is_same) tied->second = first->second;
  }
  return {};
}

}  // namespace baton::detail::weights
