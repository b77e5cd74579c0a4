// From a payload to a Python object.

#include <bit>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "baton/detail/actor_pool.hpp"
#include "python/src/packed_strings.hpp"
#include "python/src/payload.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/payload_incoming.hpp"
#include "python/src/payload_numbers.hpp"
#include "python/src/payload_records.hpp"
#include "python/src/payload_repeats.hpp"
#include "python/src/payload_strings.hpp"
#include "python/src/payload_table.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch.hpp"
#include "python/src/tensor_torch_files.hpp"
#include "serialization/src/compact_forms.hpp"

namespace baton::python {
namespace {

using detail::Items;
using detail::Reader;
using detail::WireAccess;
using detail::WireKind;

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

nb::object bytes_of(std::span<const std::byte> bytes) {
  return checked(
      PyBytes_FromStringAndSize(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)));
}

/// `PyList_New` or `PyTuple_New`.
using NewSequence = PyObject* (*)(Py_ssize_t);

/// What becomes of records with one label, name and list of fields.
struct RecordMaker {
  RecordMaker(std::string_view label, std::string_view names, bool may_import) {
    const nb::object name = text_of(detail::take_name(names));
    nb::list list;
    while (!names.empty()) list.append(text_of(detail::take_name(names)));
    fields = nb::tuple(list);
    make = Forms::get().record_maker(name, fields, text_of(label), may_import);
    if (PyTuple_Check(make.ptr()) != 0) storage.emplace(item_of(make, 1));
  }

  [[nodiscard]] nb::object operator()(const nb::tuple& values) const {
    if (storage) return storage->restore(item_of(make, 0), values);
    nb::dict named;
    for (std::size_t i = 0; i < fields.size(); ++i) named[item_of(fields, i)] = item_of(values, i);
    return make(named);
  }

  nb::tuple fields;
  nb::object make;  ///< What `record_maker` in baton/_arrays/forms.py gives.
  std::optional<RecordStorage> storage;
};

class Decoder {
 public:
  Decoder(const Reader& message, const DecodeOptions& options)
      : options_(options), arrays_(message) {
    if (WireAccess::table(message).from_another_host && !unpickles_from_hosts()) {
      options_.unpickle = false;
    }
  }

  [[gnu::always_inline]] nb::object take(const Reader& value) {
    const detail::Cell& cell = WireAccess::cell(value);
    const std::uint64_t word = cell.word;
    switch (value.kind()) {
      case WireKind::none:
        return nb::borrow(Py_None);
      case WireKind::boolean:
        return nb::steal(new_number(word != 0));
      case WireKind::integer:
        return checked(new_number(std::bit_cast<std::int64_t>(word)));
      case WireKind::real:
        return checked(new_number(std::bit_cast<double>(word)));
      case WireKind::text:
        if (cell.size > sizeof(word)) return text_of(value.text().unwrap());
        return text_of({reinterpret_cast<const char*>(&cell.word), cell.size});
      default:
        return take_other(value);
    }
  }

 private:
  nb::object take_other(const Reader& value) {
    switch (value.kind()) {
      case WireKind::unsigned_integer:
        return checked(new_number(WireAccess::cell(value).word));
      case WireKind::bytes:
        return bytes_of(value.bytes().unwrap());
      case WireKind::numbers:
        return take_numbers(value, PyList_New);
      case WireKind::list:
        return take_list(value);
      case WireKind::map:
        return take_map(value.map().unwrap());
      case WireKind::record:
        if (auto reference = decode_reference(value)) return reference;
        return take_record(value, "");
      case WireKind::alternative:
        return take_variant(value);
      case WireKind::tensor:
        return take_array(value, {});
      case WireKind::reference:
        if (auto reference = decode_reference(value)) return reference;
        throw malformed("ref");
      default:
        throw value.mismatch("a value that this version knows");
    }
  }

  nb::object take_list(const Reader& list) {
    const Items items = list.list().unwrap();
    if (items.size() == 2 && items[0].kind() == WireKind::reference &&
        items[1].kind() == WireKind::unsigned_integer) {
      if (auto receiver = decode_reference(list)) return receiver;
    }
    return take_items(items, PyList_New);
  }

  nb::object take_items(const Items& items, NewSequence make, std::size_t first = 0) {
    nb::object sequence = checked(make(static_cast<Py_ssize_t>(items.size() - first)));
    PyObject** const places = PySequence_Fast_ITEMS(sequence.ptr());
    for (std::size_t i = first; i < items.size(); ++i) {
      places[i - first] = take(items[i]).release().ptr();
    }
    return sequence;
  }

  static nb::object take_numbers(const Reader& value, NewSequence make) {
    const auto numbers = value.packed().unwrap();
    nb::object sequence =
        checked(make(static_cast<Py_ssize_t>(numbers.bytes.size() / size_of(numbers.type))));
    read_numbers(numbers, PySequence_Fast_ITEMS(sequence.ptr()));
    return sequence;
  }

  nb::object take_map(const Items& items) {
    nb::object dict = checked(PyDict_New());
    for (std::size_t i = 0; i < items.size(); i += 2) {
      nb::object key = take(items[i]);
      if (PyList_CheckExact(key.ptr()) != 0) key = hashable(key);
      if (PyDict_SetItem(dict.ptr(), key.ptr(), take(items[i + 1]).ptr()) != 0) {
        throw nb::python_error();
      }
    }
    return dict;
  }

  nb::object take_record(const Reader& record, std::string_view label) {
    const Items fields = record.record().unwrap();
    const auto length = static_cast<std::uint32_t>(label.size());
    key_.assign(reinterpret_cast<const char*>(&length), sizeof(length));
    key_.append(label).append(fields.names());
    const RecordMaker& make =
        record_makers_.try_emplace(key_, label, fields.names(), options_.unpickle).first->second;
    return make(nb::steal<nb::tuple>(take_items(fields, PyTuple_New).release()));
  }

  nb::object take_variant(const Reader& variant) {
    const auto [name, held] = variant.alternative().unwrap();
    if (name == kTupleTag) {
      if (held.kind() == WireKind::list) return take_items(held.list().unwrap(), PyTuple_New);
      if (detail::is_packed_list(held)) return take_numbers(held, PyTuple_New);
    }
    if (name.starts_with(kRepeatPrefix)) return take_repeat(name, held);
    if (name.starts_with('#') && held.kind() == WireKind::record) return take_record(held, name);
    if (name.starts_with(detail::kEnumLabel)) return take(held);
    if (name == detail::kRepliesLabel) return take_replies(held.list().unwrap());
    if (name == kPickleTag) return take_pickle(held);
    if (name == kReplyTag) return decode(held, options_);
    if (name == detail::kBytesLabel) return bytes_of(variant.bytes().unwrap());
    if (name == detail::kTextLabel) return text_of(variant.text().unwrap());
    if (name.starts_with("#packed:"))
      return unpack_strings(detail::decode<Value>(variant).unwrap());
    if (auto tag = ArrayTag::parse(name)) {
      if (WireAccess::table(held).from_another_host) tag->shared_file.clear();
      if (held.kind() != WireKind::tensor) throw malformed("array");
      return take_array(held, *tag);
    }
    const nb::handle make = variant_maker(name);
    if (make.is_none()) return take(held);
    if (name.starts_with(kMappingPrefix)) return take_mapping(make, held);
    return checked(PyObject_CallOneArg(make.ptr(), take(held).ptr()));
  }

  nb::object take_mapping(nb::handle make, const Reader& map) {
    if (map.kind() != WireKind::map) throw malformed("mapping");
    const bool as_torch = options_.as_torch;
    options_.as_torch = as_torch || nb::hasattr(make, "takes_torch");
    const nb::object entries = take_map(map.map().unwrap());
    options_.as_torch = as_torch;
    return make(entries);
  }

  /// Each came as a message of its own, and numbers its repeated arrays and containers afresh.
  [[nodiscard]] nb::object take_replies(const Items& replies) const {
    nb::list list;
    for (std::size_t i = 0; i < replies.size(); ++i) list.append(decode(replies[i], options_));
    return list;
  }

  nb::handle variant_maker(std::string_view name) {
    if (const auto known = variant_makers_.find(name); known != variant_makers_.end()) {
      return known->second;
    }
    const bool is_scoped = !name.starts_with('#') && detail::has_scope(name);
    const nb::object text = is_scoped ? text_of(detail::without_scopes(name)) : text_of(name);
    return variant_makers_.emplace(name, Forms::get().variant_maker(text, options_.unpickle))
        .first->second;
  }

  nb::object take_repeat(std::string_view label, const Reader& value) {
    if (is_in_table_) return take(value);  // Where no reader outlasts its item.
    if (const auto known = containers_.find(label); known != containers_.end()) {
      const auto& [first, object] = known->second;
      return are_repeats(first, value) ? object : take(value);
    }
    nb::object object = take(value);
    containers_.try_emplace(label, WireAccess::detached(value), object);
    return object;
  }

  /// The arrays and refs that follow a pickle.
  nb::object take_carried(const Items& parts) {
    const bool is_table = parts.size() == 2 && parts[1].kind() == WireKind::alternative &&
                          parts[1].alternative().unwrap().name == kTableTag;
    if (!is_table) return take_items(parts, PyList_New, 1);
    if (std::exchange(is_in_table_, true)) throw malformed("pickle");
    auto table = detail::decode<Value::List>(parts[1]).unwrap();
    nb::list list;
    from_table(table, [&](Value& item) {
      Encoded encoded = to_encoded(std::move(item));
      list.append(take(encoded.reader()));
    });
    is_in_table_ = false;
    return list;
  }

  nb::object take_pickle(const Reader& held) {
    if (!options_.unpickle) {
      throw Error(ErrorKind::refused,
                  "the message is a pickle, which is not loaded from this sender: send only plain "
                  "data, dataclasses, arrays and refs, or configure unpickle_from_hosts");
    }
    if (held.kind() != WireKind::list) throw malformed("pickle");
    const Items parts = held.list().unwrap();
    if (parts.size() == 0) throw malformed("pickle");
    nb::object pickle;
    if (parts[0].kind() == WireKind::tensor) {
      const Tensor tensor = read_any_tensor(parts[0]);
      pickle = bytes_of(tensor.bytes().unwrap());
    } else {
      pickle = take(parts[0]);
    }
    return Forms::get().unpickle(pickle, take_carried(parts));
  }

  nb::object take_array(const Reader& tensor, const ArrayTag& tag) {
    if (tag.identity == 0) return make_in_form(tensor, tag);
    nb::object& array = repeated_[tag.identity];
    if (!array.is_valid()) array = make_in_form(tensor, tag);
    return array;
  }

  nb::object make_in_form(const Reader& tensor, const ArrayTag& tag) {
    if (!tag.form.starts_with(kSubstitutePrefix)) return make_array(tensor, tag);
    ArrayTag bare = tag;
    bare.form.clear();
    return Forms::get().from_substitute(make_array(tensor, bare), text_of(tag.form),
                                        options_.unpickle);
  }

  nb::object make_array(const Reader& value, const ArrayTag& tag) {
    Rights rights = detail::rights_of(value);
    if (detail::is_inline_tensor(value) && tag.form.empty() && !tag.is_read_only &&
        !options_.as_torch) {
      const auto [dtype, shape, elements] = detail::read_inline_tensor(value).unwrap();
      return copy_to_ndarray(dtype, shape, elements, tag.is_copied ? Rights::unique : rights);
    }
    const Tensor tensor = read_any_tensor(value);
    if (!tag.shared_file.empty()) {
      if (auto shared = open_shared_file(tag, detail::TensorAccess::layout(tensor))) return shared;
      if (rights == Rights::unique) rights = Rights::shared;  // It takes the file's place.
    }
    View view = arrays_.view_of(tensor, rights, tag);
    if (is_torch_form(tag.form)) return make_torch(view, tag.form);
    if (options_.as_torch && tag.form.empty()) return make_torch(view, "torch");
    if (!tag.form.empty() || view.device != cpu()) {
      return Forms::get().make_array(std::move(view), text_of(tag.form), options_.unpickle);
    }
    const bool is_frozen = rights == Rights::frozen && !tag.is_copied;
    const bool needs_flag = tag.is_read_only || (is_frozen && !view.holding);
    return make_ndarray(std::move(view), needs_flag);
  }

  DecodeOptions options_;
  IncomingArrays arrays_;
  bool is_in_table_ = false;
  std::map<std::uint32_t, nb::object> repeated_;
  std::unordered_map<std::string_view, std::pair<Reader, nb::object>> containers_;
  std::map<std::string, RecordMaker> record_makers_;
  std::string key_;  // Of the latest record, so that looking one up allocates nothing.
  std::map<std::string, nb::object, std::less<>> variant_makers_;
};

}  // namespace

nb::object decode(const Reader& message, const DecodeOptions& options) {
  return Decoder(message, options).take(message);
}

}  // namespace baton::python
