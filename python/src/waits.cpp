// Lists the waits that Python does itself, so that the node can tell when they hang.

#include "actors/src/binding/binding.hpp"

#include "python/src/bindings.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/sending.hpp"

namespace baton::python {
namespace {

/// One wait of a coroutine, from the first call until `end`.
struct CoroutineWait {
  detail::Waiting direct;
  detail::LongWait retried;
};

}  // namespace

void bind_waits(nb::module_& module) {
  using detail::Blocks;
  nb::class_<CoroutineWait>(module, "Wait")
      .def(nb::init<>())
      .def("for_reply", [](CoroutineWait& self, const Slot& slot) { slot.list_wait(self.direct); })
      .def("for_room",
           [](CoroutineWait& self, const Outgoing& outgoing) {
             self.direct.begin(detail::Wait::Kind::room, outgoing.target(), Blocks::coroutine);
           })
      .def("retry",
           [](CoroutineWait& self, nb::handle attempt, bool is_last) {
             const detail::LongWait::Slice slice(self.retried, is_last);
             return call(attempt);
           })
      .def("end", [](CoroutineWait& self) {
        self.direct.end();
        self.retried.end();
      });
}

}  // namespace baton::python
