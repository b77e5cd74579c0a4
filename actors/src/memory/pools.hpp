#pragma once

#include <string>

#include "actors/src/mailbox/waits.hpp"

namespace baton::detail {

/// `1.0 MiB in a pool of 64.0 MiB, of which 64.0 MiB is in use`.
std::string describe_shortage(Core& core, const Allocation& allocation);

/// The processes that hold the most of that pool, by name and bytes, and the remedy. It reads the
/// whole ledger.
std::string describe_holders(Core& core, const Allocation& allocation);

/// Whether `node` holds more of that pool than any other node does. It reads the whole ledger too.
bool is_main_holder(Core& core, const Allocation& allocation, std::uint64_t node);

/// The option that sets the size of that pool.
std::string_view pool_option(const Allocation& allocation);

}  // namespace baton::detail
