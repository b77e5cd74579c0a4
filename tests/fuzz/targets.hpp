#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <source_location>
#include <span>
#include <string_view>
#include <vector>

namespace baton::fuzz {

using Input = std::vector<std::uint8_t>;

/// A parser under test. CMakeLists.txt lists the names too.
struct Target {
  std::string_view name;
  /// True if the parser took the input. Aborts if that broke a rule.
  bool (*run)(const std::uint8_t* data, std::size_t size);
  /// Inputs that it takes.
  std::vector<Input> (*seeds)();
};

extern const Target kChildConfig;
extern const Target kBridge;
extern const Target kExport;
extern const Target kFrame;
extern const Target kJournal;
extern const Target kPacket;
extern const Target kPayload;
extern const Target kReplayFile;
extern const Target kSafetensors;
extern const Target kSnapshot;
extern const Target kTicket;

inline std::vector<Target> all_targets() {
  return {kChildConfig, kBridge,     kExport,      kFrame,    kJournal, kPacket,
          kPayload,     kReplayFile, kSafetensors, kSnapshot, kTicket};
}

inline void require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << where.file_name() << ':' << where.line() << ": this input breaks the rule\n";
  std::abort();
}

inline Input input_of(const auto& contiguous) {
  const auto bytes = std::as_bytes(std::span(contiguous));
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return {first, first + bytes.size()};
}

}  // namespace baton::fuzz
