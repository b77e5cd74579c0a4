#include "baton/detail/codec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <utility>

#include "baton/detail/construct.hpp"
#include "baton/detail/container_codecs.hpp"
#include "baton/detail/encoded.hpp"
#include "baton/detail/text.hpp"
#include "baton/detail/variant_codecs.hpp"
#include "serialization/src/capnp.hpp"

namespace baton::detail {

Error decoding_error() {
  try {
    throw;
  } catch (const kj::Exception& exception) {
    return {ErrorKind::malformed,
            fmt::format("the message is damaged: {}", exception.getDescription().cStr())};
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorKind::exhausted, "there is not enough memory to read the message"};
  } catch (const std::exception& exception) {
    return Error(fmt::format("building the message threw {}", in_quotes(exception.what())));
  } catch (...) {
    return Error("building the message threw an exception");
  }
}

Result<void> transcode(FunctionRef<void(Writer)> write, FunctionRef<void()> release,
                       FunctionRef<void(Reader)> read) {
  OutTable out;
  write(Writer(out));
  if (out.error) return *std::move(out.error);
  Encoded encoded(std::move(out));
  release();
  read(encoded.reader());
  return {};
}

std::string generic_name(std::string_view generic, std::initializer_list<std::string> parameters) {
  return fmt::format("{}<{}>", generic, fmt::join(parameters, ","));
}

AlternativeNames::AlternativeNames(const std::vector<std::string>& scoped_names) {
  std::vector<std::string> wire_names;
  for (const std::string& name : scoped_names) {
    wire_names.push_back(without_scopes(name));
    const auto count = std::ranges::count(wire_names, wire_names.back());
    names_.push_back(count == 1 ? name : fmt::format("{}#{}", name, count));
  }
}

Result<std::size_t> AlternativeNames::find(const Choice& choice) const {
  auto found = std::ranges::find(names_, choice.name);
  if (found == names_.end() && has_scope(choice.name)) {
    // The same type may have another number here, among others of its wire name.
    const auto type_in = [](std::string_view name) { return name.substr(0, name.find('#')); };
    if (std::ranges::count(names_, type_in(choice.name), type_in) == 1) {
      found = std::ranges::find(names_, type_in(choice.name), type_in);
    }
  }
  if (found == names_.end()) {
    found = std::ranges::find_if(
        names_, [&](const std::string& name) { return names_match(name, choice.name); });
  }
  if (found != names_.end()) return static_cast<std::size_t>(found - names_.begin());

  const bool is_namesake =
      std::ranges::count(names_, without_scopes(choice.name), without_scopes) != 0;
  const auto shown = is_namesake ? as_qualified : without_scopes;
  return choice.value.error(
      ErrorKind::type_mismatch,
      fmt::format("expected {}, found {}", shown(fmt::to_string(fmt::join(names_, " or "))),
                  in_quotes(shown(choice.name))));
}

Error wrong_argument_count(std::size_t count, std::uint32_t accepted) {
  std::vector<std::size_t> counts;
  for (std::size_t n = 0; n <= kMaxArguments; ++n) {
    if ((accepted >> n & 1U) != 0) counts.push_back(n);
  }
  if (counts.empty()) {
    return {ErrorKind::type_mismatch, "the actor has no constructor that takes only messages"};
  }
  return {ErrorKind::type_mismatch,
          fmt::format("the actor takes {} argument{}, but was given {}", fmt::join(counts, " or "),
                      accepted == 0b10 ? "" : "s", count)};
}

}  // namespace baton::detail
