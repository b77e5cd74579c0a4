#include "patterns/src/replay/file_items.hpp"

#include <array>
#include <string_view>

#include "patterns/src/replay/cbor.hpp"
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
Result<Description> description_in(Value item) { return read_struct<Description>(item); }
Result<RowBlock> row_block_in(Value item) { return read_struct<RowBlock>(item); }

std::string find_conflict(ReplayOptions left, ReplayOptions right) {
  const auto encoded = [](ReplayOptions& options) {
    std::vector<std::pair<std::string, Value::Bytes>> all;
    FileNames<ReplayOptions>::of_storage(options, [&](const char* name, auto& option) {
      append_cbor(write_field(option), all.emplace_back(name, Value::Bytes()).second);
    });
    return all;
  };
  const auto lefts = encoded(left);
  const auto rights = encoded(right);
  const auto differing = std::ranges::mismatch(lefts, rights).in1;
  return differing == lefts.end() ? "" : differing->first;
}

}  // namespace baton::detail::replay
