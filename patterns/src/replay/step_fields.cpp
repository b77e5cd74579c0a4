#include "patterns/src/replay/step_fields.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "baton/detail/alias.hpp"
#include "baton/detail/text.hpp"
#include "baton/gpu/copy.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::replay {
namespace {

Error unsuitable_steps(std::string why) { return {ErrorKind::invalid_argument, std::move(why)}; }

Error missing_from_steps(std::string_view option, std::string_view name, const Columns& columns) {
  constexpr std::size_t kMostNamed = 12;
  std::string paths;
  for (std::size_t column = 0; column < std::min(columns.size(), kMostNamed); ++column) {
    (paths += column == 0 ? "" : ", ") += columns.spec(column).path;
  }
  return unsuitable_steps(
      fmt::format("the replay's {} names {}, which is no field of a step: "
                  "the first has {}",
                  option, in_quotes(name), paths));
}

Result<void> check_added_names(const Episodes& episodes, const Value& fields) {
  std::vector added = {std::string(kDiscountField), std::string(kTerminatedField)};
  if (episodes.sequence_length != 0) added.emplace_back(kMaskField);
  for (const std::string& name : episodes.next) added.push_back(std::string(kNextPrefix) + name);
  for (const std::string& name : added) {
    if (fields.find(name) == nullptr) continue;
    return unsuitable_steps(
        fmt::format("the replay adds {} to each record, so leave it out of a step or rename it",
                    in_quotes(name)));
  }
  return {};
}

Result<std::optional<std::size_t>> find_reward(const Episodes& episodes, const Columns& columns) {
  const Value* const field = without_labels(columns.form()).find(episodes.reward);
  if (field == nullptr && episodes.n_steps == 1) return std::optional<std::size_t>();
  if (field == nullptr) return missing_from_steps("reward", episodes.reward, columns);
  const auto* const column = field->get_if<std::int64_t>();
  if (column != nullptr && columns.spec(*column).kind == Kind::fixed &&
      columns.spec(*column).dtype == DType::f32) {
    return std::optional<std::size_t>(*column);
  }
  return unsuitable_steps(fmt::format("the reward, {}, is one real number or one array of them",
                                      in_quotes(episodes.reward)));
}

template <class T>
bool convert_rewards_from(const Tensor& given, std::span<float> out) {
  if (given.dtype() != dtype_of<T>) return false;
  std::ranges::transform(given.span<T>().unwrap(), out.begin(),
                         [](T number) { return static_cast<float>(number); });
  return true;
}

template <class... Ts>
bool convert_rewards(const Tensor& given, std::span<float> out) {
  return (convert_rewards_from<Ts>(given, out) || ...);
}

/// None for what is `f32` already, or is no real numbers.
Result<Value> reward_tensor_as_float(const Node& node, const TensorBase& given) {
  if (given.dtype() == DType::f32) return Value();
  const auto dense = BATON_TRY(BATON_TRY(alias<Tensor>(given).to(cpu())).contiguous());
  auto floats = BATON_TRY(TensorMut::on_heap<float>(given.shape()));
  if (!convert_rewards<double, bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                       std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, Float16,
                       BFloat16>(dense, BATON_TRY(floats.span<float>()))) {
    return Value();
  }
  if (given.device() == cpu()) return Value(std::move(floats));
  auto there = BATON_TRY(node.try_tensor<float>(given.shape(), given.device()));
  BATON_TRY(gpu::copy(floats, there));
  return Value(std::move(there));
}

std::optional<float> reward_number(const Value& given) {
  return without_labels(given).visit([]<class T>(const T& held) -> std::optional<float> {
    if constexpr (std::is_arithmetic_v<T>) return static_cast<float>(held);
    return std::nullopt;
  });
}

/// None unless each of `items` is a number.
Result<Value> reward_list_as_float(const auto& items) {
  auto floats = BATON_TRY(TensorMut::on_heap<float>({static_cast<std::int64_t>(items.size())}));
  for (std::size_t index = 0; float& out : BATON_TRY(floats.span<float>())) {
    const auto number = reward_number(items[index++]);
    if (!number) return Value();
    out = *number;
  }
  return Value(std::move(floats));
}

Result<Value> reward_as_float(const Node& node, const Value& given) {
  if (const auto* tensor = nesting::tensor_in(given)) return reward_tensor_as_float(node, *tensor);
  if (const auto* list = given.get_if<Value::List>()) return reward_list_as_float(*list);
  if (const auto* packed = given.get_if<Value::Numbers>()) return reward_list_as_float(*packed);
  const auto number = reward_number(given);
  if (!number) return Value();
  auto scalar = BATON_TRY(TensorMut::on_heap<float>({}));
  *static_cast<float*>(scalar.data()) = *number;
  return Value(std::move(scalar));
}

}  // namespace

Result<StepFields> StepFields::find(const Episodes& episodes, const Columns& columns) {
  const Value& form = without_labels(columns.form());
  if (form.get_if<Value::Map>() == nullptr && form.get_if<Value::Record>() == nullptr) {
    return unsuitable_steps("a step has named fields, as a dict, a dataclass or a struct has");
  }
  BATON_TRY(check_added_names(episodes, form));
  StepFields fields{.frames = std::vector<std::uint64_t>(columns.size()),
                    .reward = BATON_TRY(find_reward(episodes, columns))};
  for (const auto& [name, frames] : episodes.stack) {
    const auto stacked = columns.columns_under(name);
    if (stacked.empty()) return missing_from_steps("stack", name, columns);
    for (const std::size_t column : stacked) fields.frames[column] = frames;
  }
  if (fields.reward && fields.frames[*fields.reward] != 0) {
    return unsuitable_steps("the reward is summed, so it cannot be stacked: stack a copy of it");
  }
  for (const std::string& name : episodes.next) {
    if (form.find(name) == nullptr) return missing_from_steps("next", name, columns);
    BATON_TRY(Columns::assemble(form[name], [&](std::size_t column) -> Result<Value> {
      fields.next.push_back(column);
      return Value();
    }));
  }
  return fields;
}

Result<void> StepFields::check_has_next(const Columns::Rows& last, const Columns& columns) const {
  for (const std::size_t column : next) {
    if (last.sources[column].leaf != nullptr) continue;
    return unsuitable_steps(
        fmt::format("the end of a truncated episode needs {}, from which its value is estimated: "
                    "give that, or abandon the episode",
                    columns.spec(column).path));
  }
  return {};
}

Result<RewardAsFloat> RewardAsFloat::convert(const Node& node, Value& steps,
                                             std::string_view name) {
  Value* fields = &steps;
  while (const auto* label = nesting::label_in(*fields)) fields = label->value.get();
  RewardAsFloat made;
  Value* const place = fields->find(name);
  if (place == nullptr) return made;
  Value floats = BATON_TRY(reward_as_float(node, without_labels(*place)));
  if (floats.is_none()) return made;
  made.place_ = place;
  made.given_ = std::exchange(*place, std::move(floats));
  return made;
}

}  // namespace baton::detail::replay
