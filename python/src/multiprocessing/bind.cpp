#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "actors/src/binding/binding.hpp"
#include "python/src/bindings.hpp"
#include "python/src/gil.hpp"
#include "python/src/multiprocessing/handles.hpp"
#include "python/src/multiprocessing/locks/sleepers.hpp"
#include "python/src/multiprocessing/plain_data.hpp"
#include "python/src/payload.hpp"

namespace baton::python::mp {
namespace {

/// With no time at all, a pool that is full for now would fail as one that is too small does.
constexpr std::chrono::microseconds kGlance{1};

void bind_tickets(nb::module_& module) {
  module.def(
      "deposit",
      [](nb::handle object, bool is_repeatable) {
        auto [value, moves] = encode_value(object, {.share_torch = true});
        const auto ticket =
            deposit(std::move(value), is_repeatable ? Collections::many : Collections::one);
        moves.commit();
        return ticket;
      },
      nb::arg().none(), nb::arg() = false);
  module.def("is_deposited", is_deposited);
  module.def("collect", [](const Ticket& ticket) { return decode(collect(ticket)); });
  module.def("discard", discard);

  nb::class_<Inheritable>(module, "Inheritable")
      .def_static("all", &Inheritable::all)
      .def_static("lend",
                  [](const std::vector<Inheritable*>& objects) {
                    Value::List loans;
                    for (const Inheritable* object : objects) loans.push_back(object->lend());
                    return deposit(std::move(loans));
                  })
      .def_static("adopt", [](const std::vector<Inheritable*>& objects, const Ticket& ticket) {
        auto loans = collect(ticket);
        for (std::size_t index = 0; index < objects.size(); ++index) {
          objects[index]->adopt(std::move(loans[index]));
        }
      });
}

/// False if the word was still `seen` after `timeout`. It calls `look`, unless that is None, as
/// `sleep_and_look` does.
bool sleep_while(const Region& region, std::uint32_t seen, nb::handle timeout, nb::handle look) {
  const auto deadline = deadline_after(timeout_of(timeout));
  Futex& futex = region.futex();
  if (!look.is_none()) return sleep_and_look(futex, seen, deadline, [&] { call(look); });
  while (true) {
    const auto woke = without_gil([&] { return futex.sleep(seen, deadline); });
    if (woke != Futex::Woke::by_signal) return woke == Futex::Woke::changed;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

void bind_region(nb::module_& module) {
  nb::class_<Region, Inheritable>(module, "Region")
      .def(nb::init<>())
      .def(nb::init<std::uint64_t>())
      .def("create_memoryview",
           [](const Region& region) {
             const auto bytes = region.bytes();
             return nb::steal(PyMemoryView_FromMemory(reinterpret_cast<char*>(bytes.data()),
                                                      std::ssize(bytes), PyBUF_WRITE));
           })
      .def("load", [](const Region& region) { return region.futex().load(); })
      .def("replace",
           [](const Region& region, std::uint32_t expected, std::uint32_t desired) {
             return region.futex().replace(expected, desired);
           })
      .def("notify", [](const Region& region, int sleepers) { region.futex().notify(sleepers); })
      .def("count_sleepers", [](const Region& region) { return region.futex().count_sleepers(); })
      .def("make_odd", [](const Region& region) { region.futex().make_odd(); })
      .def("sleep_while", sleep_while, nb::arg(), nb::arg().none(), nb::arg().none());
}

/// False for `timed_out`. Throws any other error.
template <class T>
bool in_time(const Result<T>& result) {
  if (result.is_err() && result.error().kind() != ErrorKind::timed_out) {
    throw_queue_error(result.error());
  }
  return result.is_ok();
}

/// False if the queue has no room in time. Throws `timed_out` if the pool has none.
bool put(QueueEnd& queue, nb::handle object, nb::handle seconds) {
  const Timeout timeout = timeout_of(seconds);
  const auto client = queue.client();
  // So that offering a large object to a full queue costs nothing.
  const bool may_wait = timeout.length().count() != 0;
  if (!may_wait && client->counters().is_full()) return false;
  const auto deadline = deadline_after(timeout);
  auto [value, moves] =
      encode(object, {.share_torch = true, .timeout = may_wait ? timeout : Timeout(kGlance)});
  const Timeout left = timeout.is_never() ? timeout : Timeout(deadline - detail::Clock::now());
  if (!in_time(client->reserve(left))) return false;
  detail::TypedEnvelope<Encoded> item(std::move(value));
  unwrap_queue_result(client->send_reserved(item, Timeout::never()));
  moves.commit();
  return true;
}

nb::object get(QueueEnd& queue, nb::handle seconds, nb::handle if_empty) {
  const Timeout timeout = timeout_of(seconds);
  const auto item = queue.client()->take(timeout);
  if (!in_time(item) || !*item) return nb::borrow(if_empty);
  return decode(detail::open<Encoded>(**item).unwrap());
}

void bind_queue(nb::module_& module) {
  module.def("catch_up", [] { detail::NodeAccess::core(this_node()).remotes().catch_up(); });
  module.def("plain_size_of", plain_size_of, nb::arg().none());
  nb::class_<QueueEnd, Inheritable>(module, "QueueEnd")
      .def(nb::init<std::uint64_t>())
      .def(nb::init<Ticket>())
      .def_prop_ro("ticket", &QueueEnd::ticket)
      .def("put", put, nb::arg().none(), nb::arg().none())
      .def("get", get, nb::arg().none(), nb::arg().none())
      .def("size", [](QueueEnd& queue) { return queue.client()->counters().size(); })
      .def("watch", [](QueueEnd& queue) { return queue.client()->watch().unwrap(); })
      .def("finish_task",
           [](QueueEnd& queue) { return unwrap_queue_result(queue.client()->finish_task()); })
      .def("await_tasks",
           [](QueueEnd& queue) { return unwrap_queue_result(queue.client()->await_tasks()); })
      .def("next_stamp",
           [](QueueEnd& queue) { return queue.client()->counters().header().clock.load(); })
      .def("set_mark", [](QueueEnd& queue, std::uint32_t mark) { queue.client()->set_mark(mark); })
      .def("last_taken_by",
           [](QueueEnd& queue, std::uint32_t mark) {
             return unwrap_queue_result(queue.client()->last_taken_by(mark));
           })
      .def("close_cleanly", &QueueEnd::close_cleanly);
}

}  // namespace
}  // namespace baton::python::mp

namespace baton::python {

void bind_multiprocessing(nb::module_& module) {
  mp::bind_tickets(module);
  mp::bind_region(module);
  mp::bind_locks(module);
  mp::bind_queue(module);
  mp::bind_pipes(module);
}

}  // namespace baton::python
