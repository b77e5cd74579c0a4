// From a batch's outputs to each caller's reply.

#include <fmt/core.h>

#include <concepts>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "baton/batcher.hpp"
#include "patterns/src/batching/cutting.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::batching {
namespace {

using nesting::Part;

Error unfit_output(const Part& part, std::string what) {
  return part.at_fault({ErrorKind::type_mismatch, std::move(what)});
}

/// Empty unless `value` is a list, packed or not.
std::optional<std::size_t> length_of(const Value& value) {
  if (const auto* numbers = value.get_if<Value::Numbers>()) return numbers->size();
  const auto* list = value.get_if<Value::List>();
  if (list == nullptr || nesting::is_subscription(value)) return std::nullopt;
  return list->size();
}

bool is_python_tuple(const Part& part) {
  const auto* label = part.whole != nullptr ? nesting::label_in(part.whole->value) : nullptr;
  return label != nullptr && label->name == nesting::kTupleLabel;
}

bool is_next_row(const TensorBase& first, const TensorBase& second) {
  return first.same_storage(second) && first.dtype() == second.dtype() &&
         first.shape() == second.shape() && second.offset() == first.offset() + first.numel();
}

class Outputs {
 public:
  Outputs(std::int64_t rows, const SplitRules& rules) noexcept : rows_(rows), rules_(rules) {}

  /// Decides which lists of `outputs` are split, or says why it cannot be dealt.
  Result<void> prepare(Value& outputs) {
    BATON_TRY(nesting::walk(outputs, [](const Part& part) -> Result<void> {
      nesting::freeze(part.value);
      const auto* shared = part.value.get_if<SharedTensor>();
      if (shared == nullptr || !TensorAccess::layout(*shared).may_overlap()) return {};
      return unfit_output(part,
                          "the shared tensor overlaps itself, so one caller's writes would reach "
                          "another: return a copy");
    }));
    if (BATON_TRY(check({.value = outputs})) || outputs.is_none()) return {};
    return Error(ErrorKind::type_mismatch,
                 "there is no tensor or list: return some, each with a row for each request");
  }

  /// A copy of `outputs` with row `index` of each tensor and of each list that is split, or with
  /// all of them if there is no `index`.
  [[nodiscard]] Value copy(const Value& outputs, std::optional<std::int64_t> index) const;

 private:
  struct Contents {
    bool has_tensor = false;
    bool has_other_shape = false;  // A tensor without a row for each request.
    bool has_data = false;         // Anything but none and containers.
  };

  [[nodiscard]] bool has_rows(const TensorBase& tensor) const {
    return tensor.rank() != 0 && tensor.shape().front() == rows_;
  }

  [[nodiscard]] Contents contents_of(Value& whole) const {
    Contents found;
    nesting::walk(whole, [&](const Part& part) -> Result<void> {
      if (const TensorBase* tensor = nesting::tensor_in(part.value)) {
        found.has_tensor = true;
        found.has_other_shape = found.has_other_shape || !has_rows(*tensor);
      }
      found.has_data = found.has_data || (nesting::part_count(part.value) == 0 &&
                                          !part.value.is_none() && length_of(part.value) != 0);
      return {};
    }).unwrap();  // `prepare` has checked the depth.
    return found;
  }

  /// Whether anything in `part` differs by caller.
  Result<bool> check(const Part& part) {
    if (const TensorBase* tensor = nesting::tensor_in(part.value)) {
      if (has_rows(*tensor)) return true;
      return unfit_output(part,
                          fmt::format("the shape {} does not begin with {}, the number of requests",
                                      to_string(tensor->shape()), rows_));
    }
    if (nesting::is_sparse(part.value)) {
      return unfit_output(part, "a sparse tensor has no rows to give: return a dense one");
    }
    if (padded_in(part.value) != nullptr) return check_padded(part);
    const std::size_t length = length_of(part.value).value_or(0);
    if (length == 0) return check_parts(part);
    return is_python_tuple(part) ? check_tuple(part) : check_list(part, length);
  }

  Result<bool> check_padded(const Part& padded) {
    Value* record = &padded.value;
    while (auto* label = nesting::label_in(*record)) record = label->value.get();
    BATON_TRY(check({.value = nesting::part_of(*record, 0), .whole = &padded}));
    auto lengths = lengths_to_cut(*record, rows_, rules_);
    if (lengths.is_err()) return padded.at_fault(std::move(lengths).error());
    cut_.emplace(&padded.value, *std::move(lengths));
    return true;
  }

  Result<bool> check_parts(const Part& whole) {
    bool differs = false;
    for (std::size_t index = 0; index < nesting::part_count(whole.value); ++index) {
      const Part part{
          .value = nesting::part_of(whole.value, index), .whole = &whole, .index = index};
      if (BATON_TRY(check(part))) differs = true;
    }
    return differs;
  }

  /// Whether `tuple` may be `x.unbind()`: a tensor for each request, one after another in memory.
  [[nodiscard]] bool may_be_unbound(Value& tuple) const {
    if (rows_ < 2 || std::cmp_not_equal(nesting::part_count(tuple), rows_)) return false;
    const TensorBase* before = nullptr;
    for (std::int64_t index = 0; index < rows_; ++index) {
      const TensorBase* const tensor =
          nesting::tensor_in(without_labels(nesting::part_of(tuple, index)));
      if (tensor == nullptr || !has_rows(*tensor)) return false;
      if (before != nullptr && !is_next_row(*before, *tensor)) return false;
      before = tensor;
    }
    return true;
  }

  Result<bool> check_tuple(const Part& tuple) {
    if (may_be_unbound(tuple.value)) {
      return unfit_output(
          tuple, fmt::format("the tuple's {} tensors are the rows of one, and have as many "
                             "rows themselves, so either may be what goes to each request: "
                             "return that tensor if each is one caller's, or else a dict",
                             rows_));
    }
    if (BATON_TRY(check_parts(tuple))) return true;
    if (!contents_of(tuple.value).has_data) return false;
    return unfit_output(tuple,
                        "a tuple is not split, and this one holds no array or list: return a list "
                        "with an item for each request, or a dict for what every caller is to get");
  }

  Result<bool> check_list(const Part& list, std::size_t length) {
    const bool has_one_each = std::cmp_equal(length, rows_);
    const Contents contents = contents_of(list.value);
    if (!rules_.splits_every_list && contents.has_tensor &&
        (!has_one_each || !contents.has_other_shape)) {
      if (!has_one_each || rules_.may_group_tensors) return check_parts(list);
      return unfit_output(
          list, fmt::format("both the list and its tensors have the length {}, so either may be "
                            "what goes to each request: stack the tensors if each is one caller's, "
                            "and otherwise return them in a tuple, a dict or a struct",
                            rows_));
    }
    if (has_one_each) return split_.insert(&list.value).second;
    return unfit_output(
        list, fmt::format("the list has {} items for {} requests: return one for each, or a dict, "
                          "a struct or a string for what every caller is to get",
                          length, rows_));
  }

  [[nodiscard]] Value item_of(const Value& list, std::int64_t index) const {
    const auto* numbers = list.get_if<Value::Numbers>();
    Value item = numbers != nullptr ? (*numbers)[index] : copy(list[index], std::nullopt);
    if (!rules_.keeps_types) return item;
    Value::List one;
    one.push_back(std::move(item));
    return one;
  }

  [[nodiscard]] Value cut_row_of(const Value& padded, std::int64_t index) const {
    const Value::Record& record = *padded_in(padded);
    Value row = copy(record.fields[0].second, index);
    cut(row, cut_.at(&padded)[static_cast<std::size_t>(index)], rules_);
    if (!rules_.keeps_types) return row;
    Value::Record own = copy_parts(record, index);
    own.fields[0].second = std::move(row);
    return own;
  }

  template <class T>
  [[nodiscard]] T copy_parts(const T& whole, std::optional<std::int64_t> index) const {
    T made;
    if constexpr (std::same_as<T, Value::List>) {
      made.reserve(whole.size());
      for (const Value& item : whole) made.push_back(copy(item, index));
    } else if constexpr (std::same_as<T, Value::Map>) {
      made.reserve(whole.size());
      for (const auto& [key, item] : whole) {
        made.emplace_back(copy(key, std::nullopt), copy(item, index));
      }
    } else if constexpr (std::same_as<T, Value::Record>) {
      made = {.name = whole.name, .scoped_name = whole.scoped_name};
      made.fields.reserve(whole.fields.size());
      for (const auto& [name, item] : whole.fields) {
        made.fields.emplace_back(name, copy(item, index));
      }
    } else {
      made = {whole.name,
              std::make_unique<Value>(whole.value ? copy(*whole.value, index) : Value()),
              whole.from_another_host, whole.scoped_name};
    }
    return made;
  }

  std::int64_t rows_;
  SplitRules rules_;
  std::unordered_set<const Value*> split_;
  std::unordered_map<const Value*, std::vector<std::int64_t>>
      cut_;  // The lengths of each `Padded`.
};

Value Outputs::copy(const Value& outputs, std::optional<std::int64_t> index) const {
  if (split_.contains(&outputs)) return item_of(outputs, *index);
  if (cut_.contains(&outputs)) return cut_row_of(outputs, *index);
  return outputs.visit([&]<class T>(const T& held) -> Value {
    if constexpr (OneOf<T, Tensor, SharedTensor>) {
      return index ? held.select(0, *index).unwrap() : held;
    } else if constexpr (OneOf<T, Value::List, Value::Map, Value::Record, Value::Alternative>) {
      return copy_parts(held, index);
    } else if constexpr (OneOf<T, std::monostate, TensorMut>) {  // The latter have been frozen.
      return {};
    } else {
      return held;
    }
  });
}

}  // namespace

SplitRules SplitRules::of(const BatchOptions& options, bool may_group_tensors, bool keeps_types) {
  const bool has_only_tuples = may_group_tensors && keeps_types;
  return {.may_group_tensors = may_group_tensors,
          .keeps_types = keeps_types,
          .splits_every_list = !options.as_list.empty() && !has_only_tuples,
          .pad_axis = options.pad_axis,
          .is_padded_on_left = options.result_side.value_or(options.pad_side) == PadSide::left};
}

void deal(Result<Value> outputs, const Callers& callers, const SplitRules& rules) {
  Outputs dealt(std::ssize(callers), rules);
  if (outputs.is_ok()) {
    const auto prepared = dealt.prepare(*outputs);
    if (prepared.is_err()) outputs = prepared.error().context("the model's outputs");
  }
  for (std::int64_t index = 0; const auto& caller : callers) {
    outputs.is_ok() ? caller->reply(dealt.copy(*outputs, index++)) : caller->fail(outputs.error());
  }
}

}  // namespace baton::detail::batching
