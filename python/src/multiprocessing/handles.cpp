#include "python/src/multiprocessing/handles.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>
#include <vector>

#include "baton/detail/immortal.hpp"
#include "python/src/gil.hpp"
#include "python/src/multiprocessing/home.hpp"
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

QueueEnd::QueueEnd() : home_(open_home(this_node()).unwrap()), ticket_(ticket_for(*home_)) {}

Value QueueEnd::lend() const { return has_home() ? Value::from(*home_).unwrap() : Value(); }

void QueueEnd::adopt(Value loan) {
  if (loan.is_none() || has_home()) return;
  home_ = std::move(loan).to<AnyRef>().unwrap();
  member_.reset();
  generation_ = {};
}

std::vector<detail::StrongRefPtr> QueueEnd::strong_refs() const {
  if (!home_) return {};
  return {detail::RefAccess::strong_ref(*home_)};
}

std::shared_ptr<Member> QueueEnd::member() {
  if (!has_home()) [[unlikely]] {
    adopt(collect(ticket_));
  }
  if (!member_) [[unlikely]] {
    auto joined = Member::join(*home_);
    if (!member_) member_ = std::move(joined);  // Another thread may have been faster.
  }
  return member_;
}

void QueueEnd::leave_in_order() {
  if (has_home() && member_) member_->leave_in_order();
}

}  // namespace baton::python::mp
