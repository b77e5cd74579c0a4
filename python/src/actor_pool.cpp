// What `baton.ActorPool` and its `map` wrap.

#include "baton/actor_pool.hpp"

#include <nanobind/stl/vector.h>

#include "python/src/bindings.hpp"
#include "python/src/blueprint.hpp"
#include "python/src/carried.hpp"
#include "python/src/future.hpp"
#include "python/src/references.hpp"

namespace baton::python {
namespace {

/// Whatever takes a ref's handle takes this too.
class PoolHandle final : public StrongRefHandle {
 public:
  explicit PoolHandle(const AnyRef& router) : StrongRefHandle(router) {}

  /// The same ref, with which `Outgoing` makes messages for every member.
  [[nodiscard]] StrongRefHandle for_all() const {
    StrongRefHandle copy(unused_strong_ref());
    copy.set_fans_out();
    return copy;
  }
};

/// `planned` is a blueprint with no arguments, and a `Restart`. The arguments are those of `first`.
detail::MemberPlan member_plan_of(nb::handle planned, const std::shared_ptr<Blueprint>& first) {
  const auto blueprint = nb::cast<BlueprintHandle&>(planned[0]).blueprint;
  blueprint->make_runner = first->make_runner;
  blueprint->arguments_from = first;
  return {.options = {static_cast<Restart>(nb::cast<int>(planned[1])), blueprint->options},
          .make_launch = [blueprint](const SpawnOptions& options) -> detail::Launch {
            blueprint->options = options;
            return [blueprint](const Node& node) { return blueprint->launch(node); };
          }};
}

PoolHandle start_actor_pool(BlueprintHandle& with_arguments, nb::handle plan, std::uint32_t size,
                            std::uint32_t max_restarts, nb::handle restart_period) {
  detail::PoolPlan pool_plan{
      max_restarts, timeout_of(restart_period),
      [first = std::move(with_arguments.blueprint), held = Held(plan)](std::uint32_t rank) {
        return attempt([&] { return member_plan_of(call(held.get(), rank), first); });
      }};
  const auto pool = wait_aside([node = this_node(), size, how = std::move(pool_plan)]() mutable {
                      return detail::start_pool(node, size, std::move(how));
                    }).unwrap();
  with_arguments.moves.commit();
  return PoolHandle(pool);
}

std::vector<StrongRefHandle> list_members(const PoolHandle& self) {
  const auto pool = self.ref();
  auto members = without_gil([&] { return detail::list_members(pool); });
  const auto& slot = detail::FutureAccess::slot(members);
  if (!slot->is_ready()) {
    wait(Timeout::never(), [&](Timeout slice) { return slot->wait_to_take(slice); }).unwrap();
  }
  const auto refs = detail::take_members(pool, std::move(members), Timeout::never()).unwrap();
  return {refs.begin(), refs.end()};
}

/// The next future of a map, once it is ready, or `None` after the last. `asked` sends an item
/// whenever it is advanced, and `held` has the futures by place. What `asked` raises ends it, and
/// is added to `failures`. No Python object is kept here, where the collector would not see it.
class MapHandle {
 public:
  MapHandle(const PoolHandle& pool, bool is_ordered, std::uint32_t in_flight)
      : window_(pool.ref(), is_ordered, in_flight) {}

  nb::object next(nb::handle asked, nb::list held, nb::list failures) {
    while (true) {
      window_.collect_news();
      while (has_more_ && window_.has_room()) ask_one(asked, held, failures);
      if (window_.empty()) return nb::none();
      if (const auto place = window_.take()) {
        nb::object future = held[*place];
        held[*place] = nb::none();
        return future;
      }
      wait(Timeout::never(), [&](Timeout slice) { return window_.wait(slice); }).unwrap();
    }
  }

 private:
  void ask_one(nb::handle asked, nb::list& held, nb::list& failures) {
    const auto future = nb::steal(or_park([&] { return PyIter_Next(asked.ptr()); }));
    if (!future.is_valid()) {
      has_more_ = false;
      if (PyErr_Occurred() == nullptr) return;
      if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
      return failures.append(nb::python_error().value());
    }
    Slot* const slot = slot_in(future);
    if (slot == nullptr) throw nb::type_error("expected a baton.Future");
    auto [place, on_ready] = window_.add();
    if (place == held.size()) held.append(nb::none());
    held[place] = future;
    slot->listen(std::move(on_ready));
  }

  detail::MapWindow window_;
  bool has_more_ = true;
};

}  // namespace

void bind_actor_pools(nb::module_& module) {
  const auto arg = nb::arg();
  const auto pool_type =
      nb::class_<PoolHandle, StrongRefHandle>(module, "PoolHandle")
          .def_static("start", start_actor_pool, arg, arg, arg, arg, nb::arg().none())
          .def("for_all", &PoolHandle::for_all)
          .def("members", list_members)
          .def("resize", [](const PoolHandle& self, std::uint32_t size) {
            const auto pool = self.ref();
            auto done = without_gil([&] { return detail::resize_pool(pool, size); });
            return Slot(detail::FutureAccess::slot(done));
          });
  carried_types().push_back(
      {.wire_name = wire_name<detail::SentPool>(),
       .type = pool_type,
       .write =
           [](const detail::Writer& writer, nb::handle handle) {
             detail::Codec<detail::SentPool>::write(writer,
                                                    {nb::cast<const PoolHandle&>(handle).ref()});
           },
       .read =
           [](const detail::Reader& reader) {
             return nb::cast(PoolHandle(detail::decode<detail::SentPool>(reader).unwrap().router));
           }});

  nb::class_<MapHandle>(module, "MapWindow")
      .def(nb::init<const PoolHandle&, bool, std::uint32_t>())
      .def("next", &MapHandle::next);
  module.def("member_rank", member_rank);
  module.attr("MAX_POOL_SIZE") = detail::kMaxPoolSize;
}

}  // namespace baton::python
