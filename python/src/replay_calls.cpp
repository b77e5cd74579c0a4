#include "python/src/replay_calls.hpp"

#include "python/src/number_lists.hpp"
#include "python/src/payload_forms.hpp"

namespace baton::python {
namespace {

void raise_if_signalled() {
  const WithGil locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

detail::ReplayCall call_to(const Replay& replay, nb::handle timeout) {
  return {replay, timeout_of(timeout), handles_signals() ? raise_if_signalled : nullptr};
}

Insertion::Insertion(nb::handle records, bool is_stacked, nb::handle given, nb::handle patience) {
  if (!given.is_none()) priorities = reals_in("priorities", given);
  if (!given.is_none() && priorities.empty()) {
    throw Error(ErrorKind::invalid_argument,
                "there are no priorities: give one for each record, or None");
  }
  const auto packing = is_stacked ? Packing::of_stacked_records : Packing::of_a_record;
  payload = encode_value(records,
                         {.is_stored = true, .packing = packing, .timeout = timeout_of(patience)});
  if (is_pickled(payload.value)) {
    throw Error(ErrorKind::type_mismatch,
                "a record is real numbers of up to 64 bits, text, bytes and dense numeric "
                "arrays, in mappings, lists, tuples and dataclasses: this one holds something "
                "else, which would be pickled");
  }
  drop_labels_of_instances(payload.value);
}

}  // namespace baton::python
