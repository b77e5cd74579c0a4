#include "patterns/src/replay/file_items.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <string_view>

#include "patterns/src/replay/file_fields.hpp"

namespace baton::detail::replay {

template <std::size_t kCount>
using EnumeratorNames = std::array<std::string_view, kCount>;

template <>
struct FileNames<Sampling> {
  static EnumeratorNames<3> all() { return {"fifo", "uniform", "prioritized"}; }
};

template <>
struct FileNames<StackPadding> {
  static EnumeratorNames<2> all() { return {"repeat", "zeros"}; }
};

template <>
struct FileNames<DeviceKind> {
  static EnumeratorNames<2> all() { return {"cpu", "cuda"}; }
};

template <>
struct FileNames<Kind> {
  static EnumeratorNames<4> all() { return {"fixed", "array", "text", "bytes"}; }
};

template <>
struct FileNames<Typing> {
  static EnumeratorNames<4> all() { return {"declared", "plain_integers", "widened", "undecided"}; }
};

template <>
struct FileNames<DType> {
  static std::vector<std::string_view> all() {
    std::vector<std::string_view> names;
    while (is_valid(static_cast<DType>(names.size()))) {
      names.push_back(to_string(static_cast<DType>(names.size())));
    }
    return names;
  }
};

template <>
struct FileNames<Device> {
  static void of(Device& device, auto visit) {
    visit("kind", device.kind);
    visit("index", device.index);
  }
};

template <>
struct FileNames<Episodes> {
  static void of(Episodes& episodes, auto visit) {
    visit("stack", episodes.stack);
    visit("next", episodes.next);
    visit("n_steps", episodes.n_steps);
    visit("discount", episodes.discount);
    visit("reward", episodes.reward);
    visit("padding", episodes.padding);
    visit("sequence_length", episodes.sequence_length);
    visit("stride", episodes.stride);
    visit("pad_sequences", episodes.pad_sequences);
  }
};

template <>
struct FileNames<ReplayOptions> {
  static void of_storage(ReplayOptions& options, auto visit) {
    visit("capacity", options.capacity);
    visit("sampling", options.sampling);
    visit("priority_exponent", options.priority_exponent);
    visit("max_bytes", options.max_bytes);
    visit("varying", options.varying);
    visit("episodes", options.episodes);
  }
  static void of(ReplayOptions& options, auto visit) {
    of_storage(options, visit);
    visit("min_size", options.min_size);
    visit("samples_per_insert", options.samples_per_insert);
    visit("tolerance", options.tolerance);
    visit("device", options.device);
    visit("seed", options.seed);
    visit("name", options.name);
  }
};

template <>
struct FileNames<PublicKeys::Jump> {
  static void of(PublicKeys::Jump& jump, auto visit) {
    visit("from", jump.from);
    visit("to", jump.to);
  }
};

template <>
struct FileNames<ColumnSpec> {
  static void of(ColumnSpec& spec, auto visit) {
    visit("path", spec.path);
    visit("kind", spec.kind);
    visit("dtype", spec.dtype);
    visit("shape", spec.row);
    visit("device", spec.device);
    visit("typing", spec.typing);
  }
};

template <>
struct FileNames<Description> {
  static void of(Description& description, auto visit) {
    visit("options", description.options);
    visit("first", description.first);
    visit("end", description.end);
    visit("jumps", description.jumps);
    visit("inserted", description.inserted);
    visit("sampled", description.sampled);
    visit("surplus_offset", description.surplus_offset);
    visit("highest_priority", description.highest_priority);
    visit("random", description.random);
    visit("rows", description.rows);
    visit("columns", description.columns);
    visit("form", description.form);
  }
};

template <>
struct FileNames<RawRows> {
  static void of(RawRows& rows, auto visit) {
    visit("dtype", rows.dtype);
    visit("shape", rows.row);
    visit("lengths", rows.lengths);
    visit("elements", rows.bytes);
  }
};

template <>
struct FileNames<RowBlock> {
  static void of(RowBlock& block, auto visit) {
    visit("first", block.first);
    visit("count", block.count);
    visit("columns", block.columns);
    visit("weights", block.weights);
    visit("episodes", block.episodes);
    visit("steps", block.steps);
    visit("backs", block.backs);
    visit("ends", block.ends);
  }
};

Value item_of(ReplayOptions options) { return write_field(options); }
Value item_of(Description description) { return write_field(description); }
Value item_of(RowBlock block) { return write_field(block); }

Result<ReplayOptions> options_in(Value item) { return read_struct<ReplayOptions>(item); }
Result<Description> description_in(Value item) {
  auto* const fields = item.get_if<Value::Map>();
  if (fields != nullptr && item.find("surplus_offset") == nullptr) {
    fields->emplace_back("surplus_offset", 0.0);
  }
  return read_struct<Description>(item);
}
Result<RowBlock> row_block_in(Value item) { return read_struct<RowBlock>(item); }

namespace {

/// Two values that differ have different texts.
std::string option_text(const Value& option) {
  if (const auto* flag = option.get_if<bool>()) return fmt::to_string(*flag);
  if (const auto* number = option.get_if<std::int64_t>()) return fmt::to_string(*number);
  if (const auto* number = option.get_if<std::uint64_t>()) return fmt::to_string(*number);
  if (const auto* number = option.get_if<double>()) return fmt::to_string(*number);
  if (const auto* text = option.get_if<std::string>()) return fmt::format("{:?}", *text);
  std::vector<std::string> items;
  if (const auto* names = option.get_if<Value::List>()) {
    for (const Value& name : *names) items.push_back(option_text(name));
    std::ranges::sort(items);  // Their order decides nothing.
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  if (const auto* map = option.get_if<Value::Map>()) {
    for (const auto& [key, item] : *map)
      items.push_back(option_text(key) + ": " + option_text(item));
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  }
  return "none";
}

/// Names and texts. Those of the episodes come first, so that an error names the one that differs.
std::vector<std::pair<std::string, std::string>> storage_texts(ReplayOptions options,
                                                               bool by_episode_option) {
  std::vector<std::pair<std::string, std::string>> all;
  const auto add = [&](const char* name, auto& option) {
    all.emplace_back(name, option_text(write_field(option)));
  };
  if (by_episode_option) FileNames<Episodes>::of(*options.episodes, add);
  FileNames<ReplayOptions>::of_storage(options, add);
  return all;
}

}  // namespace

std::optional<OptionConflict> find_conflict(ReplayOptions saved, ReplayOptions given) {
  const bool both_have_episodes = saved.episodes && given.episodes;
  const auto olds = storage_texts(std::move(saved), both_have_episodes);
  const auto news = storage_texts(std::move(given), both_have_episodes);
  const auto [before, now] = std::ranges::mismatch(olds, news);
  if (before == olds.end()) return std::nullopt;
  return OptionConflict{before->first, before->second, now->second};
}

}  // namespace baton::detail::replay
