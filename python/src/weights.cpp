// baton/_weights.py wraps these.

#include "baton/weights.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/src/bindings.hpp"
#include "python/src/carried.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/payload_arrays.hpp"
#include "python/src/weights_version.hpp"

namespace baton::python {
namespace {

/// Sends a request without the GIL, since that may wait for a GPU.
template <class Ask>
Slot slot_for(Ask ask) {
  auto future = without_gil(ask);
  return Slot(std::move(detail::FutureAccess::slot(future)));
}

Slot publish_arrays(const WeightsPublisher& self, const nb::dict& arrays, const nb::dict& metadata,
                    nb::handle timeout) {
  PublishOptions options{.timeout = timeout_of(timeout)};
  options.metadata = encode(metadata).value.to<decltype(options.metadata)>().unwrap();
  Value frozen = encode_for(Purpose::freeze, arrays, {.timeout = options.timeout}).value;
  auto tensors = std::move(frozen).to<std::map<std::string, Tensor>>();
  if (tensors.is_err() && tensors.error().kind() == ErrorKind::type_mismatch) {
    throw Error(
        ErrorKind::type_mismatch,
        "weights are dense arrays of numbers in this machine's byte order: convert any that "
        "is sparse, quantized, conjugated or of another dtype");
  }
  return slot_for([&] { return self.publish(*std::move(tensors), std::move(options)); });
}

/// It waits on a copy, so that threads which share a reader change it only with the GIL.
HeldVersion await_version(WeightsReader& self, std::uint64_t number, nb::handle timeout) {
  WeightsReader copy = self;
  auto version =
      wait(timeout_of(timeout), [&](Timeout slice) { return copy.wait_for(number, slice); });
  if (version.is_ok()) self = std::move(copy);
  return std::move(version).unwrap();
}

std::string path_in(const nb::bytes& path) { return {path.c_str(), path.size()}; }

}  // namespace

void bind_weights(nb::module_& module) {
  const auto or_none = nb::arg().none();

  carry<HeldVersion>(module, "WeightsVersion")
      .def_prop_ro("number", &HeldVersion::number)
      .def(
          "metadata",
          [](const HeldVersion& self) { return decode(Value::from(self.get().metadata).unwrap()); })
      .def("arrays", &HeldVersion::arrays)
      .def("is_in", &HeldVersion::is_in)
      .def("save", [](const HeldVersion& self, const nb::bytes& path) {
        const std::string to = path_in(path);
        const WeightsVersion version = self.get();
        without_gil([&] { return save_weights(to, version); }).unwrap();
      });

  carry<WeightsPublisher>(module, "WeightsPublisher")
      .def("publish", publish_arrays, nb::arg(), nb::arg(), or_none)
      .def(
          "measure_lag",
          [](const WeightsPublisher& self, std::vector<std::uint64_t> numbers, nb::handle timeout) {
            const Timeout limit = timeout_of(timeout);
            return slot_for([&] { return self.measure_lag(std::move(numbers), limit); });
          },
          nb::arg(), or_none)
      .def(
          "total_lag",
          [](const WeightsPublisher& self, nb::handle timeout) {
            return slot_for([&, limit = timeout_of(timeout)] { return self.total_lag(limit); });
          },
          or_none);

  carry<WeightsReader>(module, "WeightsReader")
      .def("wait_for", await_version, nb::arg(), or_none)
      .def("poll",
           [](WeightsReader& self) { return std::optional<HeldVersion>(self.poll().unwrap()); })
      .def("changes",
           [](const WeightsReader& self) {
             return detail::channels::Access::untyped(detail::WeightsAccess::versions(self));
           })
      .def("clone", [](const WeightsReader& self) { return self; });

  module.def("open_weights", [](std::string name, std::uint64_t first_version) {
    auto ends = Weights::create(this_node(), {std::move(name), first_version}).unwrap();
    return std::pair(std::move(ends.publisher), std::move(ends.reader));
  });
  module.def("load_weights", [](const nb::bytes& path, int device) {
    const Node node = this_node();
    const std::string from = path_in(path);
    return HeldVersion(
        without_gil([&] { return load_weights(from, node, {{"", device_at(device)}}); }).unwrap());
  });
}

}  // namespace baton::python
