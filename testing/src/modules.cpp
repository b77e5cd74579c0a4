#include "testing/src/modules.hpp"

#include <cxxabi.h>
#include <fmt/core.h>
#include <link.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <span>

namespace baton::detail {
namespace {

constexpr std::size_t kMaxNameBytes = 200;
constexpr std::uint64_t kMaxTableBytes = std::uint64_t{1} << 30;

/// Calls `visit` with each loaded module until it returns true.
template <class Visit>
void find_module(Visit visit) {
  const auto call = [](dl_phdr_info* module, std::size_t /*size*/, void* context) {
    return (*static_cast<Visit*>(context))(*module) ? 1 : 0;
  };
  ::dl_iterate_phdr(call, &visit);
}

/// Empty if the file is too short.
template <class T>
std::vector<T> read_table(std::ifstream& file, std::uint64_t offset, std::uint64_t bytes) {
  if (bytes > kMaxTableBytes) return {};
  std::vector<T> table(bytes / sizeof(T));
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(table.data()),
            static_cast<std::streamsize>(table.size() * sizeof(T)));
  if (!file) return {};
  return table;
}

std::string demangled(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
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

std::vector<Symbols::Function> Symbols::read_functions(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  const auto header = read_table<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (header.empty()) return {};
  const auto sections =
      read_table<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum * sizeof(Elf64_Shdr));

  std::vector<Function> functions;
  for (const auto& section : sections) {
    if (section.sh_type != SHT_SYMTAB && section.sh_type != SHT_DYNSYM) continue;
    if (section.sh_link >= sections.size()) continue;
    const auto& strings = sections[section.sh_link];
    auto names = read_table<char>(file, strings.sh_offset, strings.sh_size);
    names.push_back('\0');
    for (const auto& symbol : read_table<Elf64_Sym>(file, section.sh_offset, section.sh_size)) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_name >= names.size()) continue;
      functions.push_back({symbol.st_value, symbol.st_size, &names[symbol.st_name]});
    }
  }
  return functions;
}

std::string Symbols::describe(const void* pointer) {
  const auto address = CodeAddress::of(pointer);
  if (!address) return fmt::format("?? ({})", pointer);
  const bool in_program = address->module.empty();
  const auto [entry, is_new] = by_module_.try_emplace(address->module);
  auto& functions = entry->second;
  if (is_new) functions = read_functions(in_program ? "/proc/self/exe" : address->module);

  const auto found = std::ranges::find_if(functions, [&](const Function& function) {
    return address->offset - function.offset < function.size;
  });
  auto name = found == functions.end() ? "??" : demangled(found->name);
  if (name.size() > kMaxNameBytes) name.replace(kMaxNameBytes, std::string::npos, "...");
  const auto file = address->module.substr(address->module.rfind('/') + 1);
  return fmt::format("{} ({}+{:#x})", name, in_program ? program_invocation_short_name : file,
                     address->offset);
}

}  // namespace baton::detail
