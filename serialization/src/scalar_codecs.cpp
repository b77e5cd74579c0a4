#include "baton/detail/scalar_codecs.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "baton/detail/enum_codec.hpp"
#include "baton/detail/made_once.hpp"
#include "baton/detail/record_codec.hpp"
#include "serialization/src/numbers.hpp"

namespace baton::detail {
namespace {

const RecordType& error_type() {
  return made_once([] { return RecordType{"Error", "kind, message"}; });
}

const RecordType& duration_type() {
  return made_once([] { return RecordType{"duration", "count, numerator, denominator"}; });
}

/// `Result`'s own constructors take every `Error` for a failure.
struct ErrorAsValue : Result<Error> {
  explicit ErrorAsValue(const Error& error) : Result(error) { state().emplace(error); }
};

/// A `long double` holds every 64-bit integer exactly.
Result<long double> read_count(const Fields& fields) {
  const auto count = fields.find(0);
  if (count && count->kind() == WireKind::integer) {
    return BATON_TRY(read_field<std::int64_t>(fields, 0));
  }
  if (count && count->kind() == WireKind::unsigned_integer) {
    return BATON_TRY(read_field<std::uint64_t>(fields, 0));
  }
  return BATON_TRY(read_field<double>(fields, 0));
}

long double rescale(long double count, Period from, Period to) {
  const auto numerators = std::gcd(from.numerator, to.numerator);
  const auto denominators = std::gcd(from.denominator, to.denominator);
  const auto reduced = [](std::int64_t term, std::int64_t divisor) -> long double {
    const std::int64_t quotient = term / divisor;
    return quotient;
  };
  return count * reduced(from.numerator, numerators) * reduced(to.denominator, denominators) /
         (reduced(to.numerator, numerators) * reduced(from.denominator, denominators));
}

template <class T>
bool store_count(long double count, void* out) {
  using Limits = std::numeric_limits<T>;
  const bool in_range = count >= Limits::lowest() && count <= Limits::max();
  if (std::integral<T> ? !in_range || count != std::trunc(count)
                       : !in_range && std::isfinite(count)) {
    return false;
  }
  const auto value = static_cast<T>(count);
  std::memcpy(out, &value, sizeof(value));
  return true;
}

}  // namespace

Result<std::string> Codec<std::string>::read(const Reader& reader) {
  return std::string(BATON_TRY(reader.text()));
}

void Codec<Error>::write(const Writer& writer, const Error& error) {
  auto slots = writer.record(error_type().names(), 2);
  if (!slots) return;
  slots[0].unsigned_integer(static_cast<std::uint8_t>(error.kind()));
  slots[1].text(error.message());
}

Result<Error> Codec<Error>::read(const Reader& reader) {
  const auto fields = BATON_TRY(Fields::match(reader, error_type()));
  const auto kind = BATON_TRY(read_field<ErrorKind>(fields, 0));
  ErrorAsValue result(Error(kind, BATON_TRY(read_field<std::string>(fields, 1))));
  return static_cast<Result<Error>&&>(result);
}

std::optional<Writer> write_duration(const Writer& writer, Period period) {
  auto slots = writer.record(duration_type().names(), 3);
  if (!slots) return std::nullopt;
  slots[1].integer(period.numerator);
  slots[2].integer(period.denominator);
  return slots[0];
}

Result<void> read_duration(const Reader& reader, Period period, Number type, void* count) {
  const auto fields = BATON_TRY(Fields::match(reader, duration_type()));
  const auto sent = BATON_TRY(read_count(fields));
  const auto numerator = BATON_TRY(read_field<std::int64_t>(fields, 1));
  const auto denominator = BATON_TRY(read_field<std::int64_t>(fields, 2));
  if (numerator <= 0 || denominator <= 0) {
    return reader.error(ErrorKind::malformed, "the duration's period is not positive");
  }
  const auto ticks = rescale(sent, {numerator, denominator}, period);
  if (with_type(type, [&]<class T>(T /*type*/) { return store_count<T>(ticks, count); })) return {};
  return reader.error(ErrorKind::type_mismatch,
                      fmt::format("{} ticks of {}/{} s are not an exact {} of ticks of {}/{} s",
                                  static_cast<double>(sent), numerator, denominator,
                                  to_string(type), period.numerator, period.denominator));
}

}  // namespace baton::detail
