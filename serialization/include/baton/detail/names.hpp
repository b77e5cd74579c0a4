#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>

// How processes tell types apart. A *scoped name* is a wire name with the namespace of each struct
// and enum before it in braces: "list<{app::users}Delete>", or "{}Step" in the global namespace. A
// name from Python or `BATON_MESSAGE_NAMED` has no braces, and matches its like in any namespace.

namespace baton::detail {

/// `mangled` as it is in the source, or unchanged if it is no mangled name.
std::string demangled(const char* mangled);

/// "app::Summer", without the anonymous namespace. GCC and Clang give the same.
std::string type_name(const std::type_info& type);

/// The scoped name of `type`, whose wire name is `written`, or by default its unqualified name.
std::string scoped_name_of(const std::type_info& type, std::string_view written = {});

inline bool has_scope(std::string_view name) noexcept {
  return name.find('{') != std::string_view::npos;
}

/// "list<Delete>".
std::string without_scopes(std::string_view name);

/// "list<app::users::Delete>", for errors.
std::string as_qualified(std::string_view name);

/// Whether they are equal but for scopes that only one of them has.
bool names_match(std::string_view left, std::string_view right) noexcept;

/// The bits of an id that do not depend on scopes.
inline constexpr std::uint64_t kNameBits = (std::uint64_t{1} << 40) - 1;

/// The 64-bit FNV-1a hash of a name without its scopes. Those change the bits above `kNameBits`.
constexpr std::uint64_t wire_id(std::string_view name) noexcept {
  constexpr std::uint64_t kBasis = 0xcbf29ce484222325;
  std::uint64_t plain = kBasis;
  std::uint64_t scopes = kBasis;
  for (bool in_scope = false; const char c : name) {
    in_scope = in_scope || c == '{';
    std::uint64_t& hash = in_scope ? scopes : plain;
    hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
    in_scope = in_scope && c != '}';
  }
  return scopes == kBasis ? plain : plain ^ ((scopes << 40) | (kNameBits + 1));
}

/// A type that a receiver takes.
struct AcceptedId {
  explicit AcceptedId(std::string_view name)
      : id(wire_id(name)), unscoped(wire_id(without_scopes(name))) {}

  /// As `names_match`, for a sender's id.
  [[nodiscard]] bool matches(std::uint64_t sent) const noexcept {
    return sent == id || sent == unscoped || (id == unscoped && ((sent ^ id) & kNameBits) == 0);
  }

  std::uint64_t id;
  std::uint64_t unscoped;
};

/// The id in `accepted` that is `sent`, or else the only one that matches it.
std::optional<std::uint64_t> find_accepted(std::span<const AcceptedId> accepted,
                                           std::uint64_t sent) noexcept;

}  // namespace baton::detail
