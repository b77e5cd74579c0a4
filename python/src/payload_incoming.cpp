#include "python/src/payload_incoming.hpp"

#include "python/src/payload_forms.hpp"
#include "python/src/tensor_gpu.hpp"
#include "serialization/src/compact_forms.hpp"

namespace baton::python {
namespace {

using detail::TensorAccess;

/// The bytes that `tensor` spans, counted from the start of its storage.
Extent reach_of(const AnyTensor& tensor) {
  const Address first = tensor.offset() * size_of(tensor.dtype());
  return Array::at(first, tensor.dtype(), tensor.shape(), tensor.strides()).extent;
}

bool is_most_of(std::uint64_t bytes, const detail::Storage& block) {
  return block.size() <= Holding::kSmallBytes || bytes >= block.size() / 2;
}

StorageRef hold_copy(const StorageRef& block) {
  if (block->device() == cpu() && block->size() <= Holding::kSmallBytes) {
    return Holding::on_heap(*block, Rights::unique, {0, block->size()});
  }
  const OnStream on_stream(block->device(), 0);
  block->use(false);
  const auto start = reinterpret_cast<Address>(block->data());
  return Holding::of(copy_of({start, start + block->size()}, block->device(), 0, Timeout::never()),
                     Rights::unique);
}

}  // namespace

View IncomingArrays::view_of(const AnyTensor& tensor, Rights rights, const ArrayTag& tag) {
  View view{.layout = TensorAccess::layout(tensor), .device = tensor.device()};
  if (tensor.numel() == 0) return view;
  const StorageRef& block = TensorAccess::storage(tensor);
  if (rights == Rights::shared) {
    view.holding = Holding::of(block, rights);
    return view;
  }
  auto& [kept, holding] = holdings_[{block.get(), tag.is_copied ? Rights::unique : rights}];
  if (!holding) {
    kept = block;
    const bool copies_now = tag.is_copied && !(tag.is_copied_on_write && block->device() == cpu());
    holding = copies_now ? hold_copy(block) : Holding::of(block, rights, part_to_hold(tensor));
    if (tag.is_copied) Holding::from(holding).thaw();
  }
  view.holding = holding;
  if (const std::uint64_t start = view.held().start_in_block(); start != 0) {
    const auto skipped = static_cast<std::int64_t>(start / view.layout.element_size());
    view.layout = Layout::strided(tensor.dtype(), tensor.shape(), tensor.strides(),
                                  tensor.offset() - skipped, holding->size())
                      .unwrap();
  }
  return view;
}

Extent IncomingArrays::part_to_hold(const AnyTensor& tensor) {
  const detail::Storage& block = *TensorAccess::storage(tensor);
  const Extent whole{0, block.size()};
  if (is_most_of(0, block) || is_most_of(reach_of(tensor).bytes(), block)) return whole;
  if (!reaches_) {
    reaches_.emplace();
    std::int64_t& readable = detail::WireAccess::table(message_).readable;
    const std::int64_t left = readable;  // This one more pass is no fault of the message's.
    measure(message_);
    readable = left;
  }
  Extent reach = reaches_->at(&block);
  reach.start -= reach.start % detail::Pool::kAlignment;
  return is_most_of(reach.bytes(), block) ? whole : reach;
}

void IncomingArrays::measure(const detail::Reader& value) {
  if (value.kind() == detail::WireKind::alternative) {
    measure(value.alternative().unwrap().value);
  } else if (const auto items = items_in(value)) {
    for (std::size_t i = 0; i < items->size(); ++i) measure((*items)[i]);
  } else if (value.kind() == detail::WireKind::tensor && !detail::is_inline_tensor(value)) {
    const Tensor tensor = read_any_tensor(value);
    if (tensor.numel() == 0) return;
    const Extent reach = reach_of(tensor);
    reaches_->try_emplace(TensorAccess::storage(tensor).get(), reach).first->second.include(reach);
  }
}

}  // namespace baton::python
