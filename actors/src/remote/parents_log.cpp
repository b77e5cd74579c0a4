#include "actors/src/remote/parents_log.hpp"

#include <thread>

#include "actors/src/remote/connection.hpp"

namespace baton::detail {
namespace {

std::shared_ptr<Connection> open_connection_to_parent(Runtime& runtime) {
  auto parent = std::dynamic_pointer_cast<Connection>(runtime.losses().parent());
  return parent && !parent->is_closed() ? parent : nullptr;
}

}  // namespace

bool post_to_parents_log(Runtime& runtime, std::string_view line) {
  const auto parent = open_connection_to_parent(runtime);
  if (parent) parent->post_log(LogLevel::info, line);
  return parent != nullptr;
}

bool flush_to_parent(Runtime& runtime, Timeout patience) {
  const auto parent = open_connection_to_parent(runtime);
  const auto deadline = Clock::now() + patience.length();
  while (parent && !parent->flush()) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(Scheduler::kTick);
  }
  return true;
}

}  // namespace baton::detail
