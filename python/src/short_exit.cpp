#include "python/src/short_exit.hpp"

#include <link.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <set>
#include <span>

namespace baton::python {

#ifdef __GLIBC__
namespace {

/// Each is named by its dynamic section.
using LoadedLibraries = std::set<const ElfW(Dyn)*>;

int note_loaded_library(dl_phdr_info* library, std::size_t /*size*/, void* found) {
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* section = reinterpret_cast<const ElfW(Dyn)*>(library->dlpi_addr + segment.p_vaddr);
    static_cast<LoadedLibraries*>(found)->insert(section);
  }
  return 0;
}

LoadedLibraries loaded_libraries() {
  LoadedLibraries found;
  dl_iterate_phdr(note_loaded_library, &found);
  return found;
}

bool has_destructor_function(const ElfW(Dyn) * entry) {
  // The compiler gives each library one, which runs the library's exit handlers if none else has.
  for (; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_FINI_ARRAYSZ) return entry->d_un.d_val > sizeof(void*);
  }
  return false;
}

void end_exit_early(int status, void* earlier) {
  for (const auto* library : loaded_libraries()) {
    const bool is_later = !static_cast<const LoadedLibraries*>(earlier)->contains(library);
    if (is_later && has_destructor_function(library)) return;
  }
  std::cout.flush();
  std::clog.flush();
  static_cast<void>(std::fflush(nullptr));
  _exit(status);
}

}  // namespace

void skip_earlier_exit_handlers() {
  on_exit(end_exit_early, new LoadedLibraries(loaded_libraries()));
}
#else
void skip_earlier_exit_handlers() {}
#endif

}  // namespace baton::python
