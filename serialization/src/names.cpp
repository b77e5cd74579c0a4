#include "baton/detail/names.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

namespace baton::detail {
namespace {

/// "a", "Outer" and "Inner" for "a::Outer<b::C>::Inner". Compilers may spell what is in brackets
/// differently, so that is left out.
std::vector<std::string> components_of(std::string_view name) {
  std::vector<std::string> components(1);
  for (int depth = 0; const char c : name) {
    if (std::string_view("<([{").find(c) != std::string_view::npos) {
      ++depth;
    } else if (std::string_view(">)]}").find(c) != std::string_view::npos) {
      --depth;
    } else if (depth == 0 && c == ':') {
      if (!components.back().empty()) components.emplace_back();
    } else if (depth == 0 && c != ' ') {
      components.back() += c;
    }
  }
  return components;
}

/// Removes the scope that `name` begins with, and returns it with its braces. Empty if it has none.
std::string_view take_scope(std::string_view& name) noexcept {
  if (!name.starts_with('{')) return {};
  const auto scope = name.substr(0, std::min(name.find('}'), name.size() - 1) + 1);
  name.remove_prefix(scope.size());
  return scope;
}

}  // namespace

std::string demangled(const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), &std::free);
  return plain ? plain.get() : mangled;
}

std::string type_name(const std::type_info& type) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name = demangled(type.name());
  for (auto at = name.find(kAnonymous); at != std::string::npos; at = name.find(kAnonymous, at)) {
    name.erase(at, kAnonymous.size());
  }
  return name;
}

std::string scoped_name_of(const std::type_info& type, std::string_view written) {
  const auto components = components_of(type_name(type));
  if (written.empty()) written = components.back();
  const std::size_t in_name = components_of(written).size();
  std::string name = "{";
  for (std::size_t index = 0; index + in_name < components.size(); ++index) {
    name.append(index == 0 ? "" : "::").append(components[index]);
  }
  return name.append("}").append(written);
}

std::string without_scopes(std::string_view name) {
  std::string plain;
  while (!name.empty()) {
    const auto run = name.substr(0, name.find('{'));
    plain += run;
    name.remove_prefix(run.size());
    take_scope(name);
  }
  return plain;
}

std::string as_qualified(std::string_view name) {
  std::string qualified;
  for (const char c : name) {
    if (c == '}') {
      qualified += "::";
    } else if (c != '{') {
      qualified += c;
    }
  }
  return qualified;
}

bool names_match(std::string_view left, std::string_view right) noexcept {
  while (true) {
    const auto left_scope = take_scope(left);
    const auto right_scope = take_scope(right);
    if (!left_scope.empty() && !right_scope.empty() && left_scope != right_scope) return false;
    if (left.empty() || right.empty()) return left == right;
    if (left.front() != right.front()) return false;
    left.remove_prefix(1);
    right.remove_prefix(1);
  }
}

std::optional<std::uint64_t> find_accepted(std::span<const AcceptedId> accepted,
                                           std::uint64_t sent) noexcept {
  std::optional<std::uint64_t> found;
  std::size_t matches = 0;
  for (const AcceptedId& candidate : accepted) {
    if (candidate.id == sent) return sent;
    if (!candidate.matches(sent)) continue;
    found = candidate.id;
    ++matches;
  }
  return matches == 1 ? found : std::nullopt;
}

}  // namespace baton::detail
