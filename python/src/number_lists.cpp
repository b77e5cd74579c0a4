#include "python/src/number_lists.hpp"

#include <concepts>
#include <cstring>
#include <optional>

#include "python/src/gil.hpp"
#include "python/src/imports.hpp"
#include "python/src/tensor_numpy.hpp"

namespace baton::python {
namespace {

struct ItemChecks {
  nb::module_ module = nb::module_::import_("baton._arguments");
  nb::object items_of = module.attr("items_of");
  nb::object count_among = module.attr("count_among");
  nb::object real_among = module.attr("real_among");
};

/// Empty unless `array` has `Element`s, and each is a `Number`.
template <class Number, class Element>
std::optional<std::vector<Number>> elements_as(const Array& array) {
  if (array.layout.dtype() != dtype_of<Element>) return std::nullopt;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* const start = reinterpret_cast<const std::byte*>(array.extent.start);
  const std::int64_t step = array.layout.strides()[0];
  std::vector<Number> numbers(array.layout.numel());
  for (std::int64_t at = array.layout.offset(); Number & number : numbers) {
    Element element = 0;
    std::memcpy(&element, start + (std::exchange(at, at + step) * sizeof element), sizeof element);
    if (std::integral<Number> && element < 0) return std::nullopt;
    number = static_cast<Number>(element);
  }
  return numbers;
}

/// Reads an array of `Elements` in place. Of anything else, `plain` reads the items that need no
/// check, and the Python function `check` has the rest become such or raises.
template <class Number, class... Elements>
std::vector<Number> numbers_in(const char* name, nb::handle values, nb::handle check, auto plain) {
  if (const auto array = is_ndarray(values) ? read_ndarray(values) : std::nullopt;
      array && array->layout.rank() != 0 && array->layout.shape()[0] == array->layout.numel() &&
      array->layout.numel() != 0) {
    std::optional<std::vector<Number>> numbers;
    const bool is_read = ((numbers = elements_as<Number, Elements>(*array)) || ...);
    if (is_read) return *std::move(numbers);
  }
  const nb::list items(call(imported<ItemChecks>().items_of, values, name));
  std::vector<Number> numbers;
  numbers.reserve(items.size());
  for (const nb::handle item : items) {
    Number number = 0;
    if (!plain(item, number)) number = nb::cast<Number>(call(check, name, item));
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

std::vector<std::uint64_t> counts_in(const char* name, nb::handle values) {
  return numbers_in<std::uint64_t, std::int64_t, std::int32_t>(
      name, values, imported<ItemChecks>().count_among, [](nb::handle item, std::uint64_t& count) {
        return PyLong_CheckExact(item.ptr()) && nb::try_cast(item, count);
      });
}

std::vector<double> reals_in(const char* name, nb::handle values) {
  return numbers_in<double, double, float>(
      name, values, imported<ItemChecks>().real_among, [](nb::handle item, double& real) {
        return (PyFloat_Check(item.ptr()) || PyLong_CheckExact(item.ptr())) &&
               nb::try_cast(item, real);
      });
}

}  // namespace baton::python
