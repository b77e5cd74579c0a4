// baton/_weights.py wraps these.

#include "baton/weights.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <cstring>
#include <unordered_map>

#include "python/src/bindings.hpp"
#include "python/src/carried.hpp"
#include "python/src/errors.hpp"
#include "python/src/future.hpp"
#include "python/src/gil.hpp"
#include "python/src/number_lists.hpp"
#include "python/src/payload.hpp"
#include "python/src/tensor_torch.hpp"
#include "python/src/weights_arrays.hpp"

namespace baton::python {
namespace {

using detail::TensorAccess;

bool has_same_steps(const Layout& first, const Layout& second) {
  for (std::size_t dim = 0; dim < first.rank(); ++dim) {
    if (first.shape()[dim] > 1 && first.strides()[dim] != second.strides()[dim]) return false;
  }
  return true;
}

/// Whether `array` is the very bytes of a block that begin at `start`, and nobody has written to
/// it.
bool is_unwritten_view_of(const Array& array, const std::byte* start) {
  const StorageRef found = Holding::find(array.extent);
  if (!found) return false;
  const Holding& held = Holding::from(found);
  const std::byte* const in_block =
      held.block()->data() + held.start_in_block() + (array.extent.start - held.address());
  return in_block == start && held.rights() == Rights::frozen && held.can_lend(array.extent);
}

bool has_same_bits(const Array& array, const Tensor& tensor) {
  const Layout& layout = TensorAccess::layout(tensor);
  if (array.layout.dtype() != layout.dtype() || array.layout.shape() != layout.shape())
    return false;
  if (layout.numel() == 0) return true;
  if (array.device != tensor.device() || !has_same_steps(array.layout, layout)) return false;
  const std::byte* const start =
      TensorAccess::storage(tensor)->data() +
      ((layout.offset() - array.layout.offset()) * layout.element_size());
  if (is_unwritten_view_of(array, start)) return true;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const own = reinterpret_cast<const std::byte*>(array.extent.start);
  return array.device == cpu() && std::memcmp(own, start, array.extent.bytes()) == 0;
}

/// A version of weights as Python has it, which stays good in a forked child. It needs the GIL.
class HeldVersion {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  HeldVersion(WeightsVersion version) : version_(std::move(version)) {
    holdings_.reserve(version_.tensors.size());
    for (const auto& [name, tensor] : version_.tensors) {
      const StorageRef& block = TensorAccess::storage(tensor);
      if (block && block->is_block() && !holdings_.contains(block.get())) {
        holdings_.emplace(block.get(), Holding::without_arrays(block));
      }
    }
  }

  [[nodiscard]] std::uint64_t number() const noexcept { return version_.number; }

  /// With the blocks as this process holds them.
  [[nodiscard]] WeightsVersion get() const {
    WeightsVersion version = version_;
    for (auto& [name, tensor] : version.tensors) tensor = as_held(tensor);
    return version;
  }

  [[nodiscard]] nb::object metadata() const {
    return decode(Value::from(version_.metadata).unwrap());
  }

  [[nodiscard]] nb::object arrays(bool as_torch) const {
    Value::Map arrays;
    arrays.reserve(version_.tensors.size());
    for (const auto& [name, tensor] : version_.tensors) arrays.emplace_back(name, as_held(tensor));
    return decode(std::move(arrays), {.as_torch = as_torch});
  }

  [[nodiscard]] std::size_t count() const noexcept { return version_.tensors.size(); }

  [[nodiscard]] nb::list names() const {
    nb::list all;
    for (const auto& [name, tensor] : version_.tensors) {
      all.append(nb::steal(PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "surrogateescape")));
    }
    return all;
  }

  /// True only if each value of `state` is a PyTorch tensor with the bits that its name has here.
  [[nodiscard]] bool has_all(const nb::dict& state) const {
    std::string text;
    for (const auto [name, object] : state) {
      if (!is_torch(object) || !nb::try_cast(name, text)) return false;
      const auto found = version_.tensors.find(text);
      if (found == version_.tensors.end()) return false;
      const auto read = read_torch(object, false, Timeout::never());
      if (!read || !has_same_bits(read->array, found->second)) return false;
    }
    return true;
  }

 private:
  [[nodiscard]] Tensor as_held(const Tensor& tensor) const {
    const auto held = holdings_.find(TensorAccess::storage(tensor).get());
    if (held == holdings_.end()) return tensor;
    return TensorAccess::make<Tensor>(Holding::from(held->second).block(),
                                      TensorAccess::layout(tensor));
  }

  WeightsVersion version_;
  std::unordered_map<const detail::Storage*, StorageRef> holdings_;
};

/// Sends a request without the GIL, since that may wait for a GPU.
template <class Ask>
Slot slot_for(Ask ask) {
  auto future = without_gil(ask);
  return Slot(std::move(detail::FutureAccess::slot(future)));
}

std::map<std::string, std::string> texts_of(const nb::dict& metadata) {
  return encode_value(metadata).value.to<std::map<std::string, std::string>>().unwrap();
}

Slot publish_arrays(const WeightsPublisher& self, const nb::dict& arrays, const nb::dict& metadata,
                    nb::handle timeout) {
  PublishOptions options{.metadata = texts_of(metadata), .timeout = timeout_of(timeout)};
  auto tensors = frozen_tensors(arrays, options.timeout);
  return slot_for([&] { return self.publish(std::move(tensors), std::move(options)); });
}

void save_version(const nb::bytes& path, const WeightsVersion& version) {
  const std::string to = from_bytes(path);
  without_gil([&] { return save_weights(to, version); }).unwrap();
}

/// It waits on a copy, so that threads which share a reader change it only with the GIL.
HeldVersion await_version(WeightsReader& self, std::uint64_t number, nb::handle timeout) {
  WeightsReader copy = self;
  auto version =
      wait(timeout_of(timeout), [&](Timeout slice) { return copy.wait_for(number, slice); });
  if (version.is_ok()) self = std::move(copy);
  return std::move(version).unwrap();
}

}  // namespace
}  // namespace baton::python

template <>
struct baton::detail::Codec<baton::python::HeldVersion> {
  static constexpr bool kUnique = false;
  static std::string name() { return wire_name<WeightsVersion>(); }
  static void write(const Writer& writer, const python::HeldVersion& version) {
    Codec<WeightsVersion>::write(writer, version.get());
  }
  static Result<python::HeldVersion> read(const Reader& reader) {
    return python::HeldVersion(BATON_TRY(Codec<WeightsVersion>::read(reader)));
  }
};

namespace baton::python {

void bind_weights(nb::module_& module) {
  const auto or_none = nb::arg().none();

  carry<HeldVersion>(module, "WeightsVersion")
      .def_prop_ro("number", &HeldVersion::number)
      .def("metadata", &HeldVersion::metadata)
      .def("arrays", &HeldVersion::arrays)
      .def_prop_ro("count", &HeldVersion::count)
      .def("names", &HeldVersion::names)
      .def("has_all", &HeldVersion::has_all)
      .def("save", [](const HeldVersion& self, const nb::bytes& path, const nb::dict& metadata,
                      std::uint64_t number) {
        save_version(path, {number, self.get().tensors, texts_of(metadata)});
      });

  carry<WeightsPublisher>(module, "WeightsPublisher")
      .def("publish", publish_arrays, nb::arg(), nb::arg(), or_none)
      .def(
          "measure_lag",
          [](const WeightsPublisher& self, nb::handle given, nb::handle timeout) {
            auto numbers = counts_in("numbers", given);
            const Timeout limit = timeout_of(timeout);
            return slot_for([&] { return self.measure_lag(std::move(numbers), limit); });
          },
          or_none, or_none)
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
  module.def("save_arrays", [](const nb::dict& arrays, const nb::bytes& path,
                               const nb::dict& metadata, std::uint64_t number) {
    save_version(path, {number, borrowed_tensors(arrays), texts_of(metadata)});
  });
  module.def("load_weights", [](const nb::bytes& path, int device) {
    const Node node = this_node();
    const std::string from = from_bytes(path);
    return HeldVersion(
        without_gil([&] { return load_weights(from, node, {{"", device_at(device)}}); }).unwrap());
  });
}

}  // namespace baton::python
