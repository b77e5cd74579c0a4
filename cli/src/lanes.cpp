// Perfetto needs the slices of a track to nest, so those that overlap go to lanes of their own.

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "cli/src/timeline.hpp"

namespace baton::cli {
namespace {

/// Those of one track. Give it the slices in order.
class Lanes {
 public:
  std::uint32_t place(const Timeline::Slice& slice) {
    free_until(slice.begin);
    const bool is_handler = slice.kind == Event::Kind::handler;
    if (const auto lane = is_handler ? std::nullopt : handler_around(slice)) {
      auto& ends = lanes_[*lane].ends;
      while (ends.size() > 1 && ends.back() <= slice.begin) ends.pop_back();
      if (slice.end <= ends.back()) {
        ends.push_back(slice.end);
        return *lane;
      }
    }
    if (free_.empty()) {
      free_.insert(static_cast<std::uint32_t>(lanes_.size()));
      lanes_.emplace_back();
    }
    const auto lane = free_.extract(free_.begin()).value();
    lanes_[lane] = {slice.call, {slice.end}};
    busy_.emplace(slice.end, lane);
    if (is_handler) handlers_.emplace(slice.call, lane);
    return lane;
  }

 private:
  struct Lane {
    std::uint64_t call = 0;
    std::vector<std::int64_t> ends;  // Of the slices that are open, the outermost first.
  };

  void free_until(std::int64_t time) {
    while (!busy_.empty() && busy_.begin()->first <= time) {
      const auto lane = busy_.extract(busy_.begin()).value().second;
      handlers_.erase({lanes_[lane].call, lane});
      free_.insert(lane);
    }
  }

  /// The lane of the slice's own handler, or if that is not known, of the only one that is running.
  [[nodiscard]] std::optional<std::uint32_t> handler_around(const Timeline::Slice& slice) const {
    if (slice.call == 0 && handlers_.size() != 1) return std::nullopt;
    const auto own = handlers_.lower_bound({slice.call, 0});
    if (own == handlers_.end() || (slice.call != 0 && own->first != slice.call))
      return std::nullopt;
    return own->second;
  }

  std::vector<Lane> lanes_;
  std::set<std::uint32_t> free_;
  std::set<std::pair<std::int64_t, std::uint32_t>> busy_;       // Until when, and which.
  std::set<std::pair<std::uint64_t, std::uint32_t>> handlers_;  // Which call, and which lane.
};

}  // namespace

void assign_lanes(std::vector<Timeline::Slice>& slices) {
  std::ranges::sort(slices, {}, [](const Timeline::Slice& slice) {
    return std::tuple(slice.track, slice.begin, -slice.end, slice.kind);
  });
  Lanes lanes;
  std::uint32_t track = 0;
  for (Timeline::Slice& slice : slices) {
    if (std::exchange(track, slice.track) != slice.track) lanes = {};
    slice.lane = lanes.place(slice);
  }
}

}  // namespace baton::cli
