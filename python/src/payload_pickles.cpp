#include "python/src/payload_pickles.hpp"

#include <nanobind/stl/string.h>

#include <chrono>
#include <utility>

#include "python/src/errors.hpp"
#include "python/src/gil.hpp"
#include "python/src/payload.hpp"
#include "python/src/payload_forms.hpp"

namespace baton::python {
namespace {

/// Most arrays are passed on without a copy. The others must not hold up the actor for long.
constexpr std::chrono::seconds kPatienceToEncodeAnew{2};

}  // namespace

bool holds_pickle(Value& payload) {
  bool found = false;
  // It fails only for too deep a nesting, which whoever stacks or splits it refuses.
  static_cast<void>(
      detail::nesting::walk(payload, [&](const detail::nesting::Part& part) -> Result<void> {
        found = found || is_pickled(part.value);
        return {};
      }));
  return found;
}

Result<Value> without_pickles(Value payload) {
  const EncodeOptions options{
      .labels_mappings = true, .is_given_away = true, .timeout = kPatienceToEncodeAnew};
  const WithGil gil;
  try {
    return or_park([&] { return to_value(encode(decode(std::move(payload)), options).value); });
  } catch (const Error& error) {
    return error;
  } catch (const std::exception&) {
    const auto summary =
        call(from_python("baton._errors", "summary_of"), current_python_error().value());
    return Error(ErrorKind::type_mismatch, nb::cast<std::string>(summary));
  }
}

}  // namespace baton::python
