// From a `Value` to a Python object.

#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "python/src/errors.hpp"
#include "python/src/payload.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/payload_incoming.hpp"
#include "python/src/payload_repeats.hpp"
#include "python/src/payload_table.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch.hpp"
#include "python/src/tensor_torch_files.hpp"

namespace baton::python {
namespace {

nb::str to_text(std::string_view text) { return to_str(text, "surrogateescape"); }

Error malformed(std::string_view what) {
  return {ErrorKind::malformed, std::string("the message has a damaged ").append(what)};
}

/// A C++ pair or vector is a list, which cannot be a dict's key.
nb::object hashable(nb::object key) {
  if (PyList_CheckExact(key.ptr()) == 0) return key;
  nb::list items;
  for (const nb::handle item : key) items.append(hashable(nb::borrow(item)));
  return nb::tuple(items);
}

class Decoder {
 public:
  Decoder(const Value& message, const DecodeOptions& options)
      : options_(options), arrays_(message) {}

  nb::object take(Value& value) {
    if (value.is_none()) return nb::none();
    if (const auto* flag = value.get_if<bool>()) return nb::bool_(*flag);
    if (const auto* number = value.get_if<std::int64_t>()) return nb::int_(*number);
    if (const auto* number = value.get_if<std::uint64_t>()) return nb::int_(*number);
    if (const auto* number = value.get_if<double>()) return nb::float_(*number);
    if (const auto* text = value.get_if<std::string>()) return to_text(*text);
    if (const auto* bytes = value.get_if<Value::Bytes>()) {
      return nb::bytes(bytes->data(), bytes->size());
    }
    if (auto array = take_array(value, {})) return array;
    if (auto* map = value.get_if<Value::Map>()) return take_map(*map);
    if (const auto* numbers = value.get_if<Value::Numbers>()) return take_numbers(*numbers);
    if (auto* variant = value.get_if<Value::Alternative>()) return take_variant(*variant);

    auto* const list = value.get_if<Value::List>();
    if (list == nullptr ||
        (!list->empty() && list->front().get_if<Value::Reference>() != nullptr)) {
      if (auto reference = decode_reference(value)) return reference;
    }
    if (list != nullptr) return take_items(*list);
    if (auto* record = value.get_if<Value::Record>()) return take_record(*record, "");
    throw malformed("ref");
  }

 private:
  nb::object take_items(std::span<Value> items) {
    nb::list list;
    for (Value& item : items) list.append(take(item));
    return list;
  }

  nb::object take_numbers(const Value::Numbers& numbers) {
    nb::list list;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      Value number = numbers[i];
      list.append(take(number));
    }
    return list;
  }

  nb::object take_map(Value::Map& map) {
    nb::dict dict;
    for (auto& [key, value] : map) {
      const nb::object taken = hashable(take(key));
      dict[taken] = take(value);
    }
    return dict;
  }

  nb::object take_record(Value::Record& record, std::string_view tag) {
    nb::dict fields;
    for (auto& [name, value] : record.fields) fields[to_text(name)] = take(value);
    const auto& wire_name = record.scoped_name.empty() ? record.name : record.scoped_name;
    return Forms::get().make_record(to_text(wire_name), fields, to_text(tag), options_.unpickle);
  }

  nb::object take_variant(Value::Alternative& variant) {
    if (variant.from_another_host && !unpickles_from_hosts()) options_.unpickle = false;
    Value none;
    Value& held = variant.value ? *variant.value : none;
    auto* const list = held.get_if<Value::List>();
    if (variant.name == kTupleTag && list != nullptr) return nb::tuple(take_items(*list));
    if (variant.name.starts_with(detail::kEnumLabel)) return take(held);
    if (variant.name == kPickleTag) return take_pickle(list);
    if (variant.name.starts_with(kRepeatPrefix)) return take_repeat(variant.name, held);
    if (auto tag = ArrayTag::parse(variant.name)) {
      if (variant.from_another_host) tag->shared_file.clear();
      if (auto array = take_array(held, *tag)) return array;
      throw malformed("array");
    }
    auto* const record = held.get_if<Value::Record>();
    if (record != nullptr && variant.name.starts_with('#'))
      return take_record(*record, variant.name);
    return Forms::get().make_variant(to_text(variant.name), take(held), options_.unpickle);
  }

  nb::object take_repeat(std::string_view label, Value& value) {
    if (const auto known = containers_.find(label); known != containers_.end()) {
      const auto& [first, object] = known->second;
      return are_repeats(*first, value) ? object : take(value);
    }
    nb::object object = take(value);
    containers_.try_emplace(label, &value, object);
    return object;
  }

  /// The arrays and refs beside a pickle.
  nb::object take_carried(std::span<Value> items) {
    auto* const table = items.size() == 1 ? items[0].get_if<Value::Alternative>() : nullptr;
    if (table == nullptr || table->name != kTableTag) return take_items(items);
    auto* const parts = table->value ? table->value->get_if<Value::List>() : nullptr;
    if (parts == nullptr) throw malformed("pickle");
    nb::list list;
    from_table(*parts, [&](Value& item) { list.append(take(item)); });
    return list;
  }

  nb::object take_pickle(Value::List* parts) {
    if (!options_.unpickle) {
      throw Error(ErrorKind::refused,
                  "the message is a pickle, which is not loaded from this sender: send only plain "
                  "data, dataclasses, arrays and refs, or configure unpickle_from_hosts");
    }
    if (parts == nullptr || parts->empty()) throw malformed("pickle");
    nb::object pickle;
    if (const auto* tensor = parts->front().get_if<Tensor>()) {
      const auto bytes = tensor->bytes().unwrap();
      pickle = nb::bytes(bytes.data(), bytes.size());
    } else {
      pickle = take(parts->front());
    }
    return Forms::get().pickling.attr("put_together")(pickle,
                                                      take_carried(std::span(*parts).subspan(1)));
  }

  /// An invalid object if `value` is no tensor.
  nb::object take_array(const Value& value, const ArrayTag& tag) {
    const AnyTensor* const tensor = detail::nesting::tensor_in(value);
    if (tensor == nullptr) return {};
    if (tag.identity == 0) return make_in_form(*tensor, rights_in(value), tag);
    nb::object& array = repeated_[tag.identity];
    if (!array.is_valid()) array = make_in_form(*tensor, rights_in(value), tag);
    return array;
  }

  nb::object make_in_form(const AnyTensor& tensor, Rights rights, const ArrayTag& tag) {
    if (!tag.form.starts_with(kSubstitutePrefix)) return make_array(tensor, rights, tag);
    ArrayTag bare = tag;
    bare.form.clear();
    return Forms::get().from_substitute(make_array(tensor, rights, bare), to_text(tag.form),
                                        options_.unpickle);
  }

  nb::object make_array(const AnyTensor& tensor, Rights rights, const ArrayTag& tag) {
    if (!tag.shared_file.empty()) {
      if (auto shared = open_shared_file(tag, detail::TensorAccess::layout(tensor))) return shared;
      if (rights == Rights::unique) rights = Rights::shared;  // It takes the file's place.
    }
    View view = arrays_.view_of(tensor, rights, tag.is_copied);
    if (is_torch_form(tag.form)) return make_torch(view, tag.form);
    if (options_.as_torch && tag.form.empty()) return make_torch(view, "torch");
    if (!tag.form.empty() || view.device != cpu()) {
      return Forms::get().make_array(std::move(view), to_text(tag.form), options_.unpickle);
    }
    const bool is_frozen = rights == Rights::frozen && !tag.is_copied;
    const bool needs_flag = tag.is_read_only || (is_frozen && !view.holding);
    return make_ndarray(std::move(view), needs_flag);
  }

  DecodeOptions options_;
  IncomingArrays arrays_;
  std::map<std::uint32_t, nb::object> repeated_;
  std::unordered_map<std::string_view, std::pair<const Value*, nb::object>> containers_;
};

}  // namespace

nb::object decode(Value value, const DecodeOptions& options) {
  return Decoder(value, options).take(value);
}

}  // namespace baton::python
