// What baton/_debugging/ needs of the core.

#include <fcntl.h>
#include <nanobind/stl/string_view.h>

#include <cerrno>

#include "actors/src/binding/binding.hpp"
#include "python/src/bindings.hpp"
#include "python/src/errors.hpp"
#include "python/src/gil.hpp"
#include "python/src/node.hpp"
#include "python/src/payload_forms.hpp"

namespace baton::python {
namespace {

detail::NodeRecord& record_of_this_node() {
  return detail::NodeAccess::core(this_node()).transport().self()->pool().record();
}

/// The actor that the calling thread runs, or else the one that the process is for.
nb::str actor_name() {
  if (const auto* actor = detail::this_thread.actor) return to_str(actor->name());
  const auto& name = record_of_this_node().name;
  return to_str({name.begin(), std::ranges::find(name, '\0')});
}

/// `stream` is 1 or 2.
void keep_unfinished_line(std::size_t stream, const nb::bytes& line) {
  auto& kept = record_of_this_node().unfinished_lines.at(stream - 1);
  const std::string_view bytes = bytes_in(line).substr(0, kept.bytes.size());
  std::ranges::copy(bytes, kept.bytes.begin());
  kept.size = static_cast<std::uint32_t>(bytes.size());
}

/// A descriptor for Python to own. Not every build of Python has `os.memfd_create`.
int create_log_settings(std::uint64_t size) {
  const auto memory = detail::create_shared_memory("log settings", size).unwrap();
  const int copy = ::fcntl(memory.get(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) throw detail::system_error("share the log's settings", errno);
  return copy;
}

bool log_to_parent(std::string_view line) {
  // A parent that has stopped reading costs one wait, and not one for each line.
  constexpr std::chrono::seconds kPatience{2};
  static std::atomic<bool> is_parent_reading{true};
  const auto core = core_of(this_node());
  return without_gil([&] {
    if (!detail::post_to_parents_log(*core, line)) return false;
    is_parent_reading =
        detail::flush_to_parent(*core, is_parent_reading ? kPatience : detail::kNoWait);
    return true;
  });
}

}  // namespace

void bind_debugging(nb::module_& module) {
  module.def("actor_name", actor_name);
  module.def("keep_unfinished_line", keep_unfinished_line);
  module.def("create_log_settings", create_log_settings);
  module.def("log_to_parent", log_to_parent);
  module.def("try_lock_prompt", [](int terminal) { return detail::try_lock_prompt(terminal); });
  module.def("unlock_prompt", [](int terminal) { detail::unlock_prompt(terminal); });
}

}  // namespace baton::python
