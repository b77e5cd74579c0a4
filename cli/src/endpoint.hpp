#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace baton::cli {

/// Serves `GET /metrics` for good, at `HOST:PORT` or with only a port on loopback, and prints its
/// URL. Calls `render`, on any of a few threads, for each request. Throws if it cannot listen.
[[noreturn]] void serve_metrics(std::string_view address,
                                const std::function<std::string()>& render);

}  // namespace baton::cli
