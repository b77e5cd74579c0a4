#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/src/recording.hpp"

namespace baton::cli {

/// A recording's events, sorted onto the tracks of processes. It has views into the recording.
struct Timeline {
  struct Process {
    pid_t pid = 0;
    std::string name;
    std::string command;
    std::int64_t ended = Event::kUnknown;  ///< When the last of its nodes did, if all have.
  };

  /// An actor, or a thread that runs none.
  struct Track {
    std::size_t process = 0;
    std::string name;  ///< No other of its process has it.
  };

  struct Slice {
    std::int64_t begin = 0;
    std::int64_t end = 0;
    std::uint64_t flow = 0;
    std::uint64_t value = 0;
    std::uint64_t call = 0;
    std::string_view name;
    std::uint32_t track = 0;
    std::uint32_t lane = 0;  ///< Two slices of one lane are apart, or one is inside the other.
    Event::Kind kind{};
    bool began_earlier = false;
    bool is_unfinished = false;
  };

  const Recording& recording;
  std::vector<Process> processes;
  std::vector<Track> tracks;
  std::vector<Slice> slices;  ///< By track and then by time, each before those that are inside it.

  static Timeline of(const Recording& recording);
};

/// Sorts `slices` as a timeline's are, and gives each its lane.
void assign_lanes(std::vector<Timeline::Slice>& slices);

}  // namespace baton::cli
