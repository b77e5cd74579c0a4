#include "python/src/payload.hpp"

#include <nanobind/stl/string.h>

#include "python/src/future_arguments.hpp"
#include "python/src/gil.hpp"
#include "python/src/payload_arrays.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_ownership.hpp"
#include "python/src/tensor_torch.hpp"

namespace baton::python {
namespace {

nb::object send_to_self(Purpose purpose, nb::handle object, const EncodeOptions& options,
                        const DecodeOptions& decoding = {}) {
  auto [value, moves] = encode_for(purpose, object, options);
  moves.commit();
  return decode(std::move(value), decoding);
}

/// Whether a pickle leaves it out without asking the Python side.
bool is_carried(nb::handle object, bool share_torch, nb::handle timeout) {
  if (is_ndarray(object)) {
    const auto array = read_ndarray(object);
    return array && array->is_aligned();
  }
  if (is_torch(object)) {
    const auto read = read_torch(object, share_torch, timeout_of(timeout));
    return read && read->array.is_aligned();
  }
  return nb::isinstance<View>(object) || is_reference(object) ||
         nb::isinstance<FuturePlace>(object);
}

}  // namespace

void Moves::commit() {
  for (const nb::object& move : std::exchange(moves_, {})) nb::inst_ptr<Claim>(move)->commit();
}

Value to_value(Encoded message) { return detail::decode<Value>(message.reader()).unwrap(); }

Encoded to_encoded(Value value) {
  detail::OutTable table;
  detail::Codec<Value>::write(detail::Writer(table), value);
  if (table.error) throw *std::move(table.error);
  Encoded encoded(std::move(table));
  value = Value();  // Now, since a parameter may outlast the call.
  return encoded;
}

ValuePayload encode_value(nb::handle object, EncodeOptions options) {
  options.is_value = true;
  auto [encoded, moves] = encode(object, options);
  return {to_value(std::move(encoded)), std::move(moves)};
}

nb::object decode(Value value, const DecodeOptions& options) {
  return decode(to_encoded(std::move(value)), options);
}

void bind_payload(nb::module_& module) {
  using namespace nb::literals;  // NOLINT(google-build-using-namespace)
  bind_view(module);
  bind_torch(module);
  module.def("is_carried", is_carried, nb::arg().none(), nb::arg(), nb::arg().none());
  module.def(
      "with_rights",
      [](nb::handle object, bool is_shared, nb::handle timeout) {
        return send_to_self(is_shared ? Purpose::share : Purpose::freeze, object,
                            {.timeout = timeout_of(timeout)});
      },
      nb::arg().none(), nb::arg(), nb::arg().none());
  module.def(
      "round_trip",
      [](nb::handle object, bool share_torch, bool fan_out, bool unpickle) {
        return send_to_self(Purpose::send, object, {.share_torch = share_torch, .fan_out = fan_out},
                            {.unpickle = unpickle});
      },
      nb::arg().none(), "share_torch"_a = false, "fan_out"_a = false, "unpickle"_a = true);
}

}  // namespace baton::python
