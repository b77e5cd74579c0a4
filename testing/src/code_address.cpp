#include "testing/src/code_address.hpp"

#include <link.h>

#include <span>

namespace baton::detail {
namespace {

/// Calls `visit` with each loaded module until it returns true.
template <class Visit>
void find_module(Visit visit) {
  const auto call = [](dl_phdr_info* module, std::size_t /*size*/, void* context) {
    return (*static_cast<Visit*>(context))(*module) ? 1 : 0;
  };
  ::dl_iterate_phdr(call, &visit);
}

}  // namespace

std::optional<CodeAddress> CodeAddress::of(const void* pointer) {
  std::optional<CodeAddress> found;
  find_module([&](const dl_phdr_info& module) {
    const auto offset = reinterpret_cast<std::uintptr_t>(pointer) - module.dlpi_addr;
    for (const auto& segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
      if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) {
        found = {module.dlpi_name, offset};
      }
    }
    return found.has_value();
  });
  return found;
}

std::optional<void*> CodeAddress::resolve() const {
  std::optional<void*> found;
  find_module([&](const dl_phdr_info& loaded) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    if (module == loaded.dlpi_name) found = reinterpret_cast<void*>(loaded.dlpi_addr + offset);
    return found.has_value();
  });
  return found;
}

}  // namespace baton::detail
