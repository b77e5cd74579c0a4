#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/gil.hpp"
#include "python/src/multiprocessing/handles.hpp"
#include "python/src/multiprocessing/locks/mutex.hpp"
#include "python/src/multiprocessing/locks/semaphore.hpp"

namespace baton::python::mp {
namespace {

template <class Shared>
std::span<Shared> all_in(const Region& region, std::size_t offset) {
  const auto bytes = region.bytes();
  if (offset % alignof(Shared) != 0 || offset + sizeof(Shared) > bytes.size()) {
    throw nb::value_error("the shared memory is too small");
  }
  return {reinterpret_cast<Shared*>(&bytes[offset]), (bytes.size() - offset) / sizeof(Shared)};
}

Timeout patience_of(nb::handle block, nb::handle timeout) {
  return nb::bool_(block) ? timeout_of(timeout) : detail::kNoWait;
}

/// What the standard library's classes call on their `_semlock`.
template <class Lock>
nb::class_<Lock> bind_semlock(nb::module_& module, const char* name) {
  nb::class_<Lock> bound(module, name);
  bound.attr("SIZE") = sizeof(typename Lock::Shared);
  return bound
      .def(
          "acquire",
          [](Lock& lock, nb::handle block, nb::handle timeout) {
            return lock.acquire(patience_of(block, timeout));
          },
          nb::arg("block").none() = true, nb::arg("timeout") = nb::none())
      .def("release", &Lock::release)
      .def("__enter__", [](Lock& lock) { return lock.acquire(Timeout::never()); })
      .def(
          "__exit__",
          [](Lock& lock, nb::handle /*type*/, nb::handle /*error*/, nb::handle /*traceback*/) {
            lock.release();
          },
          nb::arg().none(), nb::arg().none(), nb::arg().none());
}

void bind_mutex(nb::module_& module) {
  bind_semlock<Mutex>(module, "Mutex")
      .def(
          "__init__",
          [](Mutex* self, const Region& region, std::size_t offset, bool is_recursive) {
            std::construct_at(self, all_in<Mutex::Shared>(region, offset).front(), is_recursive);
          },
          nb::keep_alive<1, 2>())
      .def(
          "seize",
          [](Mutex& mutex, nb::handle timeout) -> nb::object {
            std::optional<std::string> dead;
            if (!mutex.seize(timeout_of(timeout), dead)) return nb::none();
            return to_str(dead.value_or(""));
          },
          nb::arg().none())
      .def("forfeit", &Mutex::forfeit)
      .def("check_poison", &Mutex::check_poison)
      .def("is_poisoned", &Mutex::is_poisoned)
      .def("clear_poison", &Mutex::clear_poison)
      .def("_is_mine", &Mutex::is_mine)
      .def("_count", &Mutex::depth)
      .def("_is_zero", &Mutex::is_held)
      .def("_get_value", [](const Mutex& mutex) { return mutex.is_held() ? 0 : 1; });
}

void bind_semaphore(nb::module_& module) {
  bind_semlock<Semaphore>(module, "Semaphore")
      .def(
          "__init__",
          [](Semaphore* self, const Region& region, std::int64_t first, std::int64_t most) {
            std::construct_at(self, all_in<Semaphore::Shared>(region, 0).front(), first, most);
          },
          nb::keep_alive<1, 2>())
      .def_prop_ro("maxvalue", &Semaphore::most)
      .def("_is_zero", [](const Semaphore& semaphore) { return semaphore.value() == 0; })
      .def("_get_value", &Semaphore::value);
}

void bind_process_table(nb::module_& module) {
  using Entry = ProcessTable::Entry;
  nb::class_<Entry>(module, "ProcessEntry")
      .def_prop_rw(
          "count", [](const Entry& entry) { return entry.count.load(); },
          [](Entry& entry, std::int64_t count) { entry.count = count; })
      .def_prop_rw(
          "round", [](const Entry& entry) { return entry.round.load(); },
          [](Entry& entry, std::int64_t round) { entry.round = round; })
      .def("has_ended", [](const Entry& entry) { return has_ended(entry.process); })
      .def("describe",
           [](const Entry& entry) { return to_str(entry.name.describe(entry.process)); });

  nb::class_<ProcessTable> table(module, "ProcessTable");
  table.attr("ENTRY_SIZE") = sizeof(Entry);
  table
      .def(
          "__init__",
          [](ProcessTable* self, const Region& region, std::size_t offset) {
            std::construct_at(self, all_in<Entry>(region, offset));
          },
          nb::keep_alive<1, 2>())
      .def("own", &ProcessTable::own, nb::rv_policy::reference_internal)
      .def("named",
           [](nb::pointer_and_handle<ProcessTable> self) {
             nb::list named;
             for (Entry& entry : self.p->entries()) {
               if (entry.process == 0) continue;
               named.append(nb::cast(&entry, nb::rv_policy::reference_internal, self.h));
             }
             return named;
           })
      .def("total", [](const ProcessTable& self) {
        std::int64_t total = 0;
        for (const Entry& entry : self.entries()) total += entry.count;
        return total;
      });
}

}  // namespace

void bind_locks(nb::module_& module) {
  bind_mutex(module);
  bind_semaphore(module);
  bind_process_table(module);
}

}  // namespace baton::python::mp
