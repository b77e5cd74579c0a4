#include "python/src/multiprocessing/handles.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "baton/detail/immortal.hpp"
#include "python/src/gil.hpp"
#include "python/src/node.hpp"

namespace baton::python::mp {
namespace {

std::unordered_set<Inheritable*>& living() {
  static detail::Immortal<std::unordered_set<Inheritable*>> all;
  return all.value;
}

}  // namespace

nb::list Inheritable::all() {
  // No Python object is made in this loop, since that could run a collection and change the set.
  std::vector<nb::object> objects;
  for (Inheritable* one : living()) {
    if (auto object = nb::find(one); object.is_valid()) objects.push_back(std::move(object));
  }
  nb::list list;
  for (const auto& object : objects) list.append(object);
  return list;
}

Inheritable::Inheritable() { living().insert(this); }

Inheritable::~Inheritable() { living().erase(this); }

Region::Region(std::uint64_t size) {
  const auto length = static_cast<std::int64_t>(std::max<std::uint64_t>(size, sizeof(Futex)));
  adopt(this_node().try_tensor<std::uint8_t>({length}).unwrap().share());
  std::ranges::fill(bytes(), std::byte{0});
}

Value Region::lend() const {
  const std::array shape = {std::ssize(bytes())};
  return detail::TensorAccess::make<SharedTensor>(
      Holding::from(holding_).block(), detail::Layout::contiguous(DType::u8, shape).unwrap());
}

void Region::adopt(Value loan) {
  const auto* tensor = loan.get_if<SharedTensor>();
  if (tensor == nullptr || holding_) return;
  holding_ = Holding::of(detail::TensorAccess::storage(*tensor), Rights::shared);
}

std::span<std::byte> Region::bytes() const {
  if (!holding_) throw Error(ErrorKind::closed, "the shared memory has not arrived");
  return {holding_->data(), holding_->size()};
}

Futex& Region::futex() const { return *reinterpret_cast<Futex*>(bytes().data()); }

QueueEnd::QueueEnd(std::uint64_t capacity)
    : broker_(detail::RefAccess::make<AnyRef>(
          detail::work_queue::open_broker(detail::NodeAccess::core(this_node()).messaging(),
                                          capacity)
              .unwrap())),
      ticket_(ticket_for(*broker_)) {}

Value QueueEnd::lend() const { return has_broker() ? Value::from(*broker_).unwrap() : Value(); }

void QueueEnd::adopt(Value loan) {
  if (loan.is_none() || has_broker()) return;
  broker_ = std::move(loan).to<AnyRef>().unwrap();
  client_.reset();
  generation_ = {};
}

std::vector<detail::StrongRefPtr> QueueEnd::strong_refs() const {
  if (!broker_) return {};
  return {detail::RefAccess::strong_ref(*broker_)};
}

std::shared_ptr<detail::work_queue::Client> QueueEnd::client() {
  if (!has_broker()) [[unlikely]] {
    adopt(collect(ticket_));
  }
  if (!client_) [[unlikely]] {
    const auto broker = detail::RefAccess::strong_ref(*broker_);
    auto connected = unwrap_queue_result(without_gil([&] {
      return detail::work_queue::Client::connect(broker,
                                                 wait<detail::FunctionRef<Result<void>(Timeout)>>);
    }));
    unwrap_queue_result(connected->await_admission(Timeout::never()));
    if (!client_) client_ = std::move(connected);  // Another thread may have been faster.
  }
  return client_;
}

void QueueEnd::close_cleanly() {
  if (has_broker() && client_) client_->close_cleanly();
}

void throw_queue_error(const Error& error) {
  if (error.kind() != ErrorKind::closed || detail::is_cut_error(error)) throw error;
  throw Error(ErrorKind::closed, "the queue has ended with the process that made it");
}

}  // namespace baton::python::mp
