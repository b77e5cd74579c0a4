#include "baton/node.hpp"
#include "actors/src/gpu/block_storage.hpp"

#include <fmt/core.h>

#include <cstring>
#include <exception>

#include "actors/src/node/core.hpp"
#include "actors/src/wind_down/wind_down.hpp"
#include "baton/detail/immortal.hpp"
#include "baton/detail/node_handle.hpp"
#include "baton/detail/tracing.hpp"

namespace baton {
namespace {

/// A node's pool, waited for no longer than one call allows.
class PoolWithTimeout final : public detail::Pool {
 public:
  PoolWithTimeout(detail::Pools& pools, Timeout timeout) : pools_(pools), timeout_(timeout) {}

  Result<detail::StorageRef> allocate(std::uint64_t bytes, Device device) override {
    return pools_.allocate(bytes, device, timeout_);
  }
  void count_copy(std::uint64_t bytes) noexcept override { pools_.count_copy(bytes); }

 private:
  detail::Pools& pools_;
  Timeout timeout_;
};

}  // namespace

Result<Node> Node::start(NodeOptions options) {
  return Node(BATON_TRY(detail::Core::start(std::move(options))), true);
}

Node& Node::operator=(Node other) noexcept {
  core_.swap(other.core_);
  std::swap(owns_, other.owns_);
  return *this;
}

Node::~Node() {
  if (!core_ || !owns_) return;
  if (core_->inherited()) {
    const detail::Immortal<std::shared_ptr<detail::Core>> abandoned(std::move(core_));
  } else {
    if (std::uncaught_exceptions() != 0) core_->hurry(detail::WindDown::kPromptGrace);
    core_->shutdown();
  }
}

void Node::shutdown() noexcept {
  if (core_) core_->shutdown();
}

detail::Core& Node::core() const {
  if (!core_) throw Error(ErrorKind::invalid_argument, "this node has been moved from");
  return *core_;
}

detail::Messaging& Node::messaging() const { return core().messaging(); }

[[gnu::flatten]] Result<TensorMut> Node::tensor(DType dtype, Shape shape, Timeout timeout) const {
  return tensor(dtype, shape, cpu(), timeout);
}

Result<TensorMut> Node::tensor(DType dtype, Shape shape, Device device, Timeout timeout) const {
  PoolWithTimeout pool(core().pools(), timeout);
  return detail::allocate_tensor(pool, dtype, shape, device);
}

Result<TensorMut> Node::copy_of(const AnyTensor& source, Device device, Timeout timeout) const {
  PoolWithTimeout pool(core().pools(), timeout);
  return detail::copy_into(pool, source, device);
}

Result<TensorMut> Node::copy_of(std::span<const std::byte> bytes, DType dtype, Shape shape,
                                Timeout timeout) const {
  const auto needed = BATON_TRY(detail::Layout::contiguous(dtype, shape)).nbytes();
  if (needed != bytes.size()) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("that shape of {} takes {} bytes, but the data has {}",
                             to_string(dtype), needed, bytes.size()));
  }
  auto copy = BATON_TRY(tensor(dtype, shape, timeout));
  const detail::tracing::CopyTimer timer;
  if (!bytes.empty()) std::memcpy(copy.data(), bytes.data(), bytes.size());
  core().pools().count_copy(bytes.size());
  return copy;
}

Future<Down> Node::monitor(const AnyRef& actor) const {
  const auto usable = detail::usable(detail::RefAccess::strong_ref(actor));
  if (usable.is_err()) {
    return detail::FutureAccess::future<Down>(detail::ReplySlot::failed(usable.error()));
  }
  const auto target = (*usable)->shared_from_this();
  auto slot = std::make_shared<detail::ReplySlot>(target, detail::kNever);
  const auto id = target->runtime().monitors().monitor(target->watchable(),
                                                       [target, weak = std::weak_ptr(slot)] {
                                                         detail::Responder responder(weak.lock());
                                                         detail::answer(responder, target->down());
                                                       });
  slot->set_monitor(
      [target, id] { target->runtime().monitors().demonitor(target->watchable(), id); });
  if (target->has_ended()) {
    detail::Responder responder(slot);  // Its node may have shut down, and monitor no more.
    detail::answer(responder, target->down());
  }
  return detail::FutureAccess::future<Down>(std::move(slot));
}

Node detail::handle_to(const Node& node) {
  return NodeAccess::make(NodeAccess::core(node).share(), false);
}

Result<Node> detail::node_of(const AnyRef& ref) {
  return handle_to(BATON_TRY(usable(RefAccess::strong_ref(ref)))->messaging().hooks.node());
}

void detail::log_error(const Node& node, std::string_view text) {
  NodeAccess::core(node).log(LogLevel::error, text);
}

Stats Node::stats() const { return core().stats(); }

bool is_in_pool(const AnyTensor& tensor) noexcept {
  const auto& storage = detail::TensorAccess::storage(tensor);
  if (const auto* lent = dynamic_cast<const detail::Lent*>(storage.get())) {
    return !lent->block().inherited();
  }
  return tensor.numel() == 0 || detail::lendable_of(*storage) != nullptr;
}

}  // namespace baton
