// What a fork gives its child. baton/_children/forks.py decides which handles those are.

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "actors/src/binding/binding.hpp"
#include "python/src/bindings.hpp"
#include "python/src/gil.hpp"
#include "python/src/multiprocessing/handles.hpp"
#include "python/src/node.hpp"
#include "python/src/references.hpp"

namespace baton::python {
namespace {

using Gift = detail::NodeRecord::Gift;

/// The strong refs that a fork has given, for the child to let go of.
struct ForkGift {
  std::vector<std::weak_ptr<detail::StrongRef>> strong_refs;
  std::shared_ptr<detail::ForkedChild> child;

  void note_child() const {
    if (child->is_prepared()) child->note_pid(detail::newest_child());
  }
  /// The child has used the senders that are surely its own.
  void note_started() const { child->set_gift(Gift::likely); }

  void let_go() const {
    for (const auto& entry : strong_refs) {
      if (const auto strong = entry.lock()) strong->latest().exchange_fork_loan({});
    }
  }
};

std::vector<detail::StrongRefPtr> strong_refs_of(nb::handle handle) {
  if (nb::isinstance<StrongRefHandle>(handle)) {  // As it is: to pass it on is not to use it.
    const auto& held = nb::cast<const StrongRefHandle&>(handle);
    return held.is_released() ? std::vector<detail::StrongRefPtr>()
                              : std::vector{held.unused_strong_ref()};
  }
  if (nb::isinstance<mp::QueueEnd>(handle))
    return nb::cast<const mp::QueueEnd&>(handle).strong_refs();
  // What cannot be sent says why when the child uses it.
  return detail::strong_refs_in([&](const detail::Writer& writer) { write_handle(writer, handle); })
      .unwrap_or({});
}

ForkGift give_handles(const std::vector<nb::handle>& handles, std::string_view name,
                      int certainty) {
  std::vector<detail::StrongRefPtr> strong_refs;
  for (const nb::handle handle : handles) {
    for (auto& strong : strong_refs_of(handle)) strong_refs.push_back(std::move(strong));
  }
  ForkGift gift{
      {strong_refs.begin(), strong_refs.end()},
      std::make_shared<detail::ForkedChild>(detail::printable(name), static_cast<Gift>(certainty))};
  detail::give_to_next_fork(std::move(strong_refs), gift.child);
  return gift;
}

Result<std::shared_ptr<detail::Core>> node_of_child(const detail::Runtime& /*former*/) {
  const WithGil locked;
  try {
    return core_of(this_node());
  } catch (const Error& error) {
    return error;
  }
}

}  // namespace

void bind_forks(nb::module_& module) {
  detail::set_child_node_source(node_of_child);
  nb::class_<ForkGift>(module, "ForkGift")
      .def("note_child", &ForkGift::note_child)
      .def("note_started", &ForkGift::note_started)
      .def("let_go", &ForkGift::let_go);
  module.def("give_to_next_fork", give_handles);
}

}  // namespace baton::python
