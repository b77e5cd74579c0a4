#include "patterns/src/replay/episode_records.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "baton/gpu/copy.hpp"
#include "patterns/src/nesting.hpp"
#include "patterns/src/replay/rows.hpp"

namespace baton::detail::replay {
namespace {

/// One place in a sequence, or a record that is no sequence.
struct TransitionRows {
  std::size_t start = 0;    // In the windows of the batch.
  std::uint64_t steps = 0;  // From there to its next observation. 0 in padding.
  bool is_terminated = false;
};

/// Smaller rows are gathered a column at a time, which takes fewer steps for each.
constexpr std::uint64_t kLeastFrameBytes = 1024;

/// A field of the batch that has large rows on the host, and is yet to be filled.
struct ImageField {
  const std::byte* rows;
  std::uint64_t row_count;
  std::uint64_t row_bytes;
  std::uint64_t frames;
  bool is_next;
  std::byte* out;
};

class RecordReader {
 public:
  RecordReader(const Node& node, const Episodes& episodes, const StepFields& fields,
               Columns& columns)
      : node_(node), episodes_(episodes), fields_(fields), columns_(columns), reach_(episodes) {}

  void find_rows(const EpisodeIndex& index, std::span<const std::uint64_t> keys) {
    leading_ = {static_cast<std::int64_t>(keys.size())};
    if (episodes_.sequence_length != 0)
      leading_.push_back(static_cast<std::int64_t>(reach_.length));
    windows_.resize(keys.size() * reach_.rows());
    transitions_.reserve(keys.size() * reach_.length);
    for (std::size_t record = 0; record < keys.size(); ++record) {
      const auto window = std::span(windows_).subspan(record * reach_.rows(), reach_.rows());
      const auto extent = index.find_window(keys[record], window);
      if (episodes_.padding == StackPadding::repeat) repeat_first_frame(window);
      for (std::uint64_t place = 0; place < reach_.length; ++place) {
        const std::uint64_t left = extent.steps - std::min(place, extent.steps);
        transitions_.push_back(
            {.start = (record * reach_.rows()) + reach_.behind + place,
             .steps = std::min(left, episodes_.n_steps),
             .is_terminated = extent.is_terminated && left != 0 && left <= episodes_.n_steps});
      }
    }
  }

  Result<Value> read() {
    Value records = BATON_TRY(Columns::assemble(columns_.form(), [&](std::size_t column) {
      return column == fields_.reward && episodes_.n_steps > 1 ? returns(column)
                                                               : gather(column, false);
    }));
    Value::Map& entries = entries_of(records);
    for (const std::string& name : episodes_.next) {
      Value next = BATON_TRY(Columns::assemble(without_labels(columns_.form())[name],
                                               [&](std::size_t at) { return gather(at, true); }));
      entries.emplace_back(std::string(kNextPrefix) + name, std::move(next));
    }
    BATON_TRY(add_field<float>(entries, kDiscountField, [&](const TransitionRows& rows) {
      if (rows.is_terminated || rows.steps == 0) return 0.0F;
      return static_cast<float>(discounts_[rows.steps]);
    }));
    BATON_TRY(add_field<bool>(entries, kTerminatedField,
                              [](const TransitionRows& rows) { return rows.is_terminated; }));
    if (episodes_.sequence_length != 0) {
      BATON_TRY(add_field<bool>(entries, kMaskField,
                                [](const TransitionRows& rows) { return rows.steps != 0; }));
    }
    return records;
  }

  /// Completes what `read` gave. It goes a transition at a time, so that the frames which a stack
  /// shares with the next one are fetched from memory once.
  void copy_images(CopyThreads& threads) {
    if (images_.empty()) return;
    std::vector<CopyThreads::Copy> copies;
    for (const TransitionRows& rows : transitions_) {
      for (ImageField& field : images_) add_copies(rows, field, copies);
    }
    threads.copy(std::move(copies));
  }

 private:
  static std::vector<double> powers_of(double discount, std::uint64_t highest) {
    std::vector<double> powers(highest + 1, 1);
    for (std::uint64_t k = 1; k <= highest; ++k) powers[k] = powers[k - 1] * discount;
    return powers;
  }

  /// A struct becomes a map, since its class has no place for the fields that are added.
  static Value::Map& entries_of(Value& records) {
    Value* inner = &records;
    while (const auto* label = nesting::label_in(*inner)) inner = label->value.get();
    if (auto* map = inner->get_if<Value::Map>()) return *map;
    Value::Map entries;
    for (auto& [name, field] : inner->get_if<Value::Record>()->fields) {
      entries.emplace_back(std::move(name), std::move(field));
    }
    records = std::move(entries);
    return *records.get_if<Value::Map>();
  }

  void repeat_first_frame(std::span<std::uint64_t> window) const {
    for (std::size_t place = reach_.behind; place != 0; --place) {
      if (window[place - 1] == kNoKey) window[place - 1] = window[place];
    }
  }

  /// The keys of a stack, or of one frame. Empty in the padding of a sequence.
  [[nodiscard]] std::span<const std::uint64_t> keys_of(const TransitionRows& rows,
                                                       std::uint64_t frames, bool is_next) const {
    if (rows.steps == 0) return {};
    return std::span(windows_).subspan(rows.start + (is_next ? rows.steps : 0) + 1 - frames,
                                       frames);
  }

  Result<Value> gather(std::size_t column, bool is_next) {
    const std::uint64_t frames = std::max<std::uint64_t>(fields_.frames[column], 1);
    std::vector leading = leading_;
    if (fields_.frames[column] != 0) leading.push_back(static_cast<std::int64_t>(frames));

    const ColumnSpec& spec = columns_.spec(column);
    if (spec.kind == Kind::fixed && spec.device == cpu() && spec.row_bytes() >= kLeastFrameBytes) {
      const SharedTensor& stored = *columns_.tensor(column);
      auto batch = BATON_TRY(node_.try_tensor(spec.dtype, joined(leading, spec.row)));
      TensorAccess::storage(batch)->pool()->count_copy(batch.nbytes());
      images_.push_back({.rows = static_cast<const std::byte*>(stored.data()),
                         .row_count = static_cast<std::uint64_t>(stored.shape()[0]),
                         .row_bytes = spec.row_bytes(),
                         .frames = frames,
                         .is_next = is_next,
                         .out = static_cast<std::byte*>(batch.data())});
      return Value(std::move(batch));
    }
    keys_.assign(transitions_.size() * frames, kNoKey);
    for (std::size_t index = 0; index < transitions_.size(); ++index) {
      std::ranges::copy(keys_of(transitions_[index], frames, is_next), &keys_[index * frames]);
    }
    return columns_.gather(node_, column, keys_, leading);
  }

  void add_copies(const TransitionRows& rows, ImageField& field,
                  std::vector<CopyThreads::Copy>& copies) const {
    const auto keys = keys_of(rows, field.frames, field.is_next);
    const std::byte* follows = nullptr;  // The source that would lengthen the last copy.
    for (std::size_t frame = 0; frame < field.frames; ++frame, field.out += field.row_bytes) {
      const bool is_zeros = keys.empty() || keys[frame] == kNoKey;
      const std::byte* const from =
          is_zeros ? nullptr : field.rows + (keys[frame] % field.row_count * field.row_bytes);
      if (is_zeros || from != follows) copies.push_back({.from = from, .to = field.out});
      copies.back().size += field.row_bytes;
      follows = is_zeros ? nullptr : from + field.row_bytes;
    }
  }

  Result<Value> returns(std::size_t column) {
    keys_.clear();
    for (std::size_t start = reach_.behind; start < windows_.size(); start += reach_.rows()) {
      const auto ahead = std::span(windows_).subspan(start, reach_.ahead);
      keys_.insert(keys_.end(), ahead.begin(), ahead.end());
    }
    Value gathered =
        BATON_TRY(columns_.gather(node_, column, keys_, {static_cast<std::int64_t>(keys_.size())}));
    const auto on_host = BATON_TRY(std::move(*gathered.get_if<TensorMut>()).to(cpu()));
    const auto rewards = BATON_TRY(on_host.span<float>());
    const std::size_t width = rewards.size() / keys_.size();

    std::vector shape = leading_;
    shape.insert(shape.end(), on_host.shape().begin() + 1, on_host.shape().end());
    return computed<float>(shape, [&](std::span<float> out) {
      for (std::size_t index = 0; index < out.size(); ++index) {
        const std::size_t transition = index / width;
        const std::size_t row =
            (transition / reach_.length * reach_.ahead) + (transition % reach_.length);
        double sum = 0;
        for (std::uint64_t k = 0; k < transitions_[transition].steps; ++k) {
          sum += discounts_[k] * rewards[((row + k) * width) + (index % width)];
        }
        out[index] = static_cast<float>(sum);
      }
    });
  }

  template <class T>
  Result<void> add_field(Value::Map& entries, std::string_view name, auto element_of) const {
    Value field = BATON_TRY(computed<T>(leading_, [&](std::span<T> out) {
      std::ranges::transform(transitions_, out.begin(), element_of);
    }));
    entries.emplace_back(std::string(name), std::move(field));
    return {};
  }

  /// It is put beside the reward, with which a learner combines it.
  template <class T>
  Result<Value> computed(Shape shape, auto fill) const {
    auto tensor = BATON_TRY(node_.try_tensor<T>(shape));
    fill(BATON_TRY(tensor.template span<T>()));
    const Device device = columns_.spec(fields_.reward.value_or(0)).device;
    if (device == cpu()) return Value(std::move(tensor));
    auto there = BATON_TRY(node_.try_tensor<T>(shape, device));
    BATON_TRY(gpu::copy(std::move(tensor).freeze(), there));
    return Value(std::move(there));
  }

  const Node& node_;
  const Episodes& episodes_;
  const StepFields& fields_;
  Columns& columns_;
  Reach reach_;
  std::vector<double> discounts_ = powers_of(episodes_.discount, episodes_.n_steps);
  std::vector<std::int64_t> leading_;
  std::vector<std::uint64_t> windows_;
  std::vector<TransitionRows> transitions_;
  std::vector<ImageField> images_;
  std::vector<std::uint64_t> keys_;  // Of the column that is being gathered.
};

}  // namespace

Result<Value> read_episode_records(const Node& node, const Episodes& episodes,
                                   const StepFields& fields, const EpisodeIndex& index,
                                   Columns& columns, CopyThreads& threads,
                                   std::span<const std::uint64_t> keys) {
  RecordReader reader(node, episodes, fields, columns);
  reader.find_rows(index, keys);
  Value records = BATON_TRY(reader.read());
  reader.copy_images(threads);
  return records;
}

}  // namespace baton::detail::replay
