#include "python/src/payload_forms.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "serialization/src/wire_access.hpp"

namespace baton::python {
namespace {

constexpr std::string_view kArrayPrefix = "#array:";

std::string_view take_field(std::string_view& rest) {
  const std::string_view field = rest.substr(0, rest.find(':'));
  rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  return field;
}

}  // namespace

Value tensor_with(Rights rights, StorageRef block, Layout layout) {
  auto tensor = detail::TensorAccess::make<Tensor>(std::move(block), std::move(layout));
  if (rights == Rights::unique) return detail::TensorAccess::convert<TensorMut>(tensor);
  if (rights == Rights::shared) return detail::TensorAccess::convert<SharedTensor>(tensor);
  return tensor;
}

std::optional<detail::Items> items_in(const detail::Reader& value) {
  if (value.kind() == detail::WireKind::list) return value.list().unwrap();
  if (value.kind() == detail::WireKind::map) return value.map().unwrap();
  if (value.kind() == detail::WireKind::record) return value.record().unwrap();
  return std::nullopt;
}

Tensor read_any_tensor(const detail::Reader& value) {
  if (detail::rights_of(value) != Rights::shared)
    return detail::Codec<Tensor>::read(value).unwrap();
  auto shared = detail::Codec<SharedTensor>::read(value).unwrap();
  return detail::TensorAccess::convert<Tensor>(shared);
}

void drop_labels_of_instances(Value& payload) {
  const auto drop = [](const detail::nesting::Part& part) -> Result<void> {
    while (auto* const label = detail::nesting::label_in(part.value)) {
      const std::string_view name = label->name;
      if (!name.starts_with(kRepeatPrefix) && !name.starts_with(kUnsetPrefix) && name != kReplyTag)
        break;
      part.value = Value(std::move(*label->value));
    }
    return {};
  };
  // It fails only for too deep a nesting, which whoever stacks or splits it refuses.
  static_cast<void>(detail::nesting::walk(payload, drop));
}

std::optional<ArrayTag> ArrayTag::parse(std::string_view name) {
  if (!name.starts_with(kArrayPrefix)) return std::nullopt;
  name.remove_prefix(kArrayPrefix.size());
  const std::string_view flags = take_field(name);
  const std::string_view number = take_field(name);
  ArrayTag tag{.is_read_only = flags.find('r') != std::string_view::npos,
               .is_copied = flags.find('c') != std::string_view::npos,
               .is_copied_on_write = flags.find('w') != std::string_view::npos,
               .form = std::string(name)};
  std::from_chars(number.begin(), number.end(), tag.identity);
  if (const auto at = number.find('@'); at != std::string_view::npos) {
    tag.shared_file = number.substr(at + 1);
  }
  return tag;
}

bool ArrayTag::names_file(std::string_view name) {
  if (name.find('@') == std::string_view::npos) return false;
  const auto tag = parse(name);
  return tag && !tag->shared_file.empty();
}

std::string ArrayTag::name() const {
  std::string text(kArrayPrefix);
  if (is_read_only) text += 'r';
  if (is_copied) text += 'c';
  if (is_copied_on_write) text += 'w';
  text += ':';
  if (identity != 0) text += std::to_string(identity);
  if (!shared_file.empty()) text.append("@").append(shared_file);
  text += ':';
  text += form;
  return text;
}

}  // namespace baton::python
