#include "patterns/src/batching/varying.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <typeinfo>
#include <utility>

#include "baton/detail/text.hpp"
#include "patterns/src/batching/padding.hpp"
#include "patterns/src/batching/stacking.hpp"
#include "patterns/src/nesting.hpp"

namespace baton::detail::batching {
namespace {

/// No less than a value takes in a message, apart from its text and its dimensions.
constexpr std::uint64_t kListedValueBytes = 96;

std::string text_of_key(const Value& key) {
  if (const auto* text = without_labels(key).get_if<std::string>()) return *text;
  const auto number = key.to<std::int64_t>();
  return number.is_ok() ? std::to_string(*number) : "";
}

/// The field, key or index of a part.
std::string step_to(const Value& whole, std::size_t index) {
  if (const auto* record = whole.get_if<Value::Record>()) return record->fields[index].first;
  const auto* map = whole.get_if<Value::Map>();
  return map != nullptr ? text_of_key((*map)[index].first) : std::to_string(index);
}

std::string dotted_path(const nesting::Part& part) {
  if (part.whole == nullptr) return "";
  std::string path = dotted_path(*part.whole);
  if (part.whole->value.get_if<Value::Alternative>() != nullptr) return path;
  if (!path.empty()) path += '.';
  return path += step_to(part.whole->value, part.index);
}

std::vector<std::size_t> route_to(const nesting::Part& part) {
  std::vector<std::size_t> route;
  for (const auto* at = &part; at->whole != nullptr; at = at->whole) route.push_back(at->index);
  std::ranges::reverse(route);
  return route;
}

/// The one with the longest path that `path` is at or under.
const Padding* padding_for(std::string_view path, const BatchOptions& options) {
  const Padding* found = nullptr;
  for (const Padding& each : options.pad) {
    const std::size_t size = each.path.size();
    const bool covers =
        size == 0 || (path.starts_with(each.path) && (path.size() == size || path[size] == '.'));
    if (covers && (found == nullptr || size > found->path.size())) found = &each;
  }
  return found;
}

/// Describes a value that goes in a list. A list's items count once for each kind among them.
class ListedKind {
 public:
  Result<std::string> of(Value& value, std::size_t depth = 0) {
    if (depth > kMaxNesting || value.get_if<Value::Reference>() != nullptr) {
      return Error(ErrorKind::invalid_argument,
                   "a ref, a channel end or so deep a nesting cannot be in a batch");
    }
    bytes += kListedValueBytes;
    if (nesting::part_count(value) == 0) return of_leaf(value);
    const bool is_list = value.get_if<Value::List>() != nullptr;
    std::set<std::string> parts;
    for (std::size_t index = 0; index < nesting::part_count(value); ++index) {
      const std::string name = is_list ? "" : name_of_part(value, index);
      bytes += is_list ? 0 : kListedValueBytes + name.size();
      parts.insert(name + BATON_TRY(of(nesting::part_of(value, index), depth + 1)));
    }
    std::string kind = "(";
    for (const std::string& part : parts) (kind += part) += ',';
    return kind += ')';
  }

  std::uint64_t bytes = 0;

 private:
  static std::string name_of_part(const Value& whole, std::size_t index) {
    const auto* variant = whole.get_if<Value::Alternative>();
    if (variant != nullptr) return variant->name + (variant->from_another_host ? "@" : ":");
    const auto* record = whole.get_if<Value::Record>();
    return (record != nullptr ? record->name + '.' : "") + step_to(whole, index) + ':';
  }

  std::string of_leaf(const Value& leaf) {
    if (const TensorBase* tensor = nesting::tensor_in(leaf)) {
      bytes += 2 * sizeof(std::int64_t) * tensor->rank();
      return fmt::format("{} {} {}", to_string(tensor->dtype()), tensor->rank(),
                         to_string(tensor->device()));
    }
    return leaf.visit([&]<class T>(const T& held) -> std::string {
      if constexpr (OneOf<T, std::string, Value::Bytes>) bytes += held.size();
      if constexpr (std::same_as<T, Value::Numbers>) bytes += held.size() * sizeof(double);
      return typeid(T).name();
    });
  }
};

Result<VaryingPart> take_listed(Value& value) {
  ListedKind described;
  std::string kind = BATON_TRY(described.of(value));
  return VaryingPart{
      .value = std::exchange(value, {}), .kind = std::move(kind), .message_bytes = described.bytes};
}

/// `value` is a tensor that has the axis, perhaps under labels.
Result<VaryingPart> take_padded(Value& value, const Padding& padding, const BatchOptions& options) {
  const TensorBase& tensor = *nesting::tensor_in(without_labels(value));
  const std::size_t axis = *axis_in(tensor.rank(), options.pad_axis);
  VaryingPart part{.padding = &padding,
                   .kind = BATON_TRY(ListedKind().of(value)),
                   .length = tensor.shape()[axis],
                   .step_bytes = size_of(tensor.dtype())};
  if (options.max_length && std::cmp_greater(part.length, *options.max_length)) {
    return Error(ErrorKind::invalid_argument, fmt::format("the length {} is past max_length, {}",
                                                          part.length, *options.max_length));
  }
  BATON_TRY(pad_element(padding.value, tensor.dtype()));
  for (std::size_t dim = 0; dim < tensor.rank(); ++dim) {
    if (dim == axis) continue;
    part.step_bytes *= static_cast<std::uint64_t>(tensor.shape()[dim]);
    (part.kind += ' ') += std::to_string(tensor.shape()[dim]);
  }
  part.value = std::exchange(value, {});
  return part;
}

/// Empty unless `part` itself varies.
Result<std::optional<VaryingPart>> take_if_varying(const nesting::Part& part,
                                                   const BatchOptions& options) {
  using Taken = std::optional<VaryingPart>;
  // A label has the path of what it holds, and goes with that.
  if (part.whole != nullptr && nesting::label_in(part.whole->value) != nullptr) return Taken();
  const std::string path = dotted_path(part);
  if (std::ranges::count(options.as_list, path) != 0)
    return Taken(BATON_TRY(take_listed(part.value)));
  const Padding* const padding = padding_for(path, options);
  if (padding == nullptr) return Taken();
  BATON_TRY(pack_if_numbers(part.value));
  const TensorBase* const tensor = nesting::tensor_in(without_labels(part.value));
  if (tensor == nullptr || !axis_in(tensor->rank(), options.pad_axis)) return Taken();
  return Taken(BATON_TRY(take_padded(part.value, *padding, options)));
}

/// The end of `path` that leads nowhere in `value`, if any. None has no parts to miss, and those of
/// a variant differ by alternative. With `may_be_left_out`, the first step need not exist.
std::string_view missing_end(const Value& labelled, std::string_view path, bool may_be_left_out) {
  const Value& value = without_labels(labelled);
  if (path.empty() || value.is_none() || value.get_if<Value::Alternative>() != nullptr) return "";
  std::string_view missing = may_be_left_out ? "" : path;
  for (std::size_t index = 0; index < nesting::part_count(value); ++index) {
    const std::string step = step_to(value, index);
    if (path == step) return "";
    if (!path.starts_with(step) || path[step.size()] != '.') continue;
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it only reads.
    const Value& part = nesting::part_of(const_cast<Value&>(value), index);
    const bool is_keywords = may_be_left_out && step == "0";
    missing = missing_end(part, path.substr(step.size() + 1), is_keywords);
    if (missing.empty()) break;  // Or else a key with a dot in it may yet match.
  }
  return missing;
}

Result<void> check_named_parts(const Value& whole, const BatchOptions& options, bool is_arguments) {
  const auto check = [&](std::string_view path, std::string_view option) -> Result<void> {
    const std::string_view missing = missing_end(whole, path, is_arguments);
    if (missing.empty()) return {};
    return Error(ErrorKind::invalid_argument,
                 fmt::format("it has no part {}, which is named {}: correct the name, or send none "
                             "for that part",
                             in_quotes(missing), option));
  };
  for (const Padding& each : options.pad) BATON_TRY(check(each.path, "for padding"));
  for (const std::string& path : options.as_list) BATON_TRY(check(path, "in as_list"));
  return {};
}

}  // namespace

Value& VaryingPart::place_in(Value& request) const {
  Value* place = &request;
  for (const std::size_t index : route) place = &nesting::part_of(*place, index);
  return *place;
}

Result<Request> Request::prepare(Value whole, const BatchOptions& options, bool is_arguments) {
  BATON_TRY(check_named_parts(whole, options, is_arguments));
  Request request{.fixed = std::move(whole)};
  if (!options.pad.empty() || !options.as_list.empty()) {
    BATON_TRY(nesting::walk(request.fixed, [&](const nesting::Part& part) -> Result<void> {
      auto taken = take_if_varying(part, options);
      if (taken.is_err()) return part.at_fault(std::move(taken).error());
      if (*taken) request.varying.emplace_back(**std::move(taken)).route = route_to(part);
      return {};
    }));
  }
  if (BATON_TRY(prepare_to_stack(request.fixed)) || !request.varying.empty()) return request;
  return Error(ErrorKind::invalid_argument,
               "it has no tensor or number to stack: name what is to come in a list in as_list");
}

bool Request::is_like(const Request& other) const {
  return are_alike(fixed, other.fixed) &&
         std::ranges::equal(varying, other.varying, [](const auto& one, const auto& another) {
           return one.route == another.route && one.kind == another.kind;
         });
}

Value Request::into_whole() && {
  for (VaryingPart& part : varying) part.place_in(fixed) = std::move(part.value);
  return std::move(fixed);
}

void check_paths(const BatchOptions& options) {
  std::vector<std::string> paths = options.as_list;
  for (const Padding& each : options.pad) paths.push_back(each.path);
  std::ranges::sort(paths);
  if (const auto twice = std::ranges::adjacent_find(paths); twice != paths.end()) {
    throw Error(ErrorKind::invalid_argument,
                in_quotes(*twice) + " is named twice among pad and as_list");
  }
}

}  // namespace baton::detail::batching
