// From a Python object to a payload: part by part if every part has a form, and else as one pickle.

#include <fmt/core.h>

#include <cmath>
#include <deque>
#include <memory>
#include <unordered_map>
#include <utility>

#include "python/src/future_arguments.hpp"
#include "python/src/packed_strings.hpp"
#include "python/src/payload_arrays.hpp"
#include "python/src/payload_numbers.hpp"
#include "python/src/payload_records.hpp"
#include "python/src/payload_repeats.hpp"
#include "python/src/payload_strings.hpp"
#include "python/src/payload_table.hpp"
#include "python/src/tensor_dlpack.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_ownership.hpp"
#include "python/src/tensor_torch.hpp"
#include "serialization/src/compact_forms.hpp"

namespace baton::python {
namespace {

using detail::Cell;
using detail::OutTable;
using detail::Slots;
using detail::WireAccess;
using detail::Writer;

/// Both leave room for what the message is wrapped in. Past either it is pickled.
constexpr std::size_t kMaxDepth = detail::kMaxNesting - 16;
constexpr std::size_t kMaxBytes = detail::kMaxMessageBytes / 8 * 7;
/// No less than an array's label, offset and storage take. So there are never too many storages.
constexpr std::size_t kArrayBytes = 80;
/// What fits in a ring. A longer pickle travels better as a tensor.
constexpr std::size_t kInlineBytes = 15 << 10;
/// Longer text may be worth more than a copy into the payload.
constexpr std::size_t kShortTextBytes = 1024;
/// A longer string that is met again is not worth a second copy.
constexpr std::size_t kRepeatableBytes = 32;
/// So many arrays are within a message's limits, whatever they are.
constexpr std::size_t kArraysPerBatch = 4096;
/// A container with no more references than its parent's and the encoder's is met once.
constexpr Py_ssize_t kSoleReferences = 2;

[[noreturn]] void changed_meanwhile() {
  throw std::runtime_error("a container changed size while it was being sent");
}

void add_name(std::string& names, std::string_view name) {
  if (name.find('\0') != std::string_view::npos) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("the name {} has a NUL in it: use a dict instead of a record",
                            detail::in_quotes(name)));
  }
  names.append(name).push_back('\0');
}

/// A record's name and its fields', as `Writer::record` takes them. Empty if one is not text.
std::optional<std::string> names_of(nb::handle name, nb::handle fields) {
  std::string names;
  const auto add = [&](nb::handle each) {
    nb::object holder;
    const auto text = utf8_of(each, holder);
    if (text) add_name(names, *text);
    return text.has_value();
  };
  if (!add(name)) return std::nullopt;
  for (const nb::handle field : fields) {
    if (!add(field)) return std::nullopt;
  }
  return names;
}

/// How the objects of one class are sent: what `form_of` in baton/_arrays/forms.py gives.
struct ClassForm {
  enum class Kind : std::uint8_t { scalar, enumerator, fields, in_parts, pickled };

  ClassForm(nb::handle of, const EncodeOptions& options)
      : cls(nb::borrow(of)),
        form(Forms::get().form_of(of, options.share_torch,
                                  options.labels_mappings || options.is_stored)) {
    const auto text = form.is_none() ? std::nullopt : utf8_of(item_of(form, 1), label_holder);
    if (!text) return;
    label = *text;
    kind = static_cast<Kind>(nb::cast<int>(item_of(form, 0)));
    if (kind != Kind::fields) return;
    auto found = names_of(item_of(form, 2), storage.emplace(item_of(form, 3)).fields());
    if (!found) kind = Kind::pickled;
    names = std::move(found).value_or("");
  }

  nb::object cls;
  nb::object form;
  Kind kind = Kind::pickled;
  nb::object label_holder;
  std::string_view label;
  std::string names;
  std::optional<RecordStorage> storage;
};

/// Each `put` gives false if the message has to be pickled. Other threads run while Python code
/// does, so the caller holds what it gives to any but `put` and `put_plain`.
class Encoder {
 public:
  /// Without `found`, it leaves out each repeat of a container, and `met` tells whether there was
  /// one. Given that, it writes them all. So only a message that fits has its repeats written.
  Encoder(Purpose purpose, const EncodeOptions& options, MetContainers* found = nullptr)
      : purpose_(purpose), options_(options), found_(found) {}

  bool put_message(nb::handle object) {
    return put(object.ptr(), root_) && arrays_.can_be_aligned();
  }

  /// `pickled` is what `take_apart` in baton/_arrays/pickling.py gives.
  bool put_pickled(nb::handle pickled) {
    const auto carried = nb::borrow<nb::list>(item_of(pickled, 1));
    if (!fits(kInlineBytes + (carried.size() * sizeof(Cell)))) return false;
    const Slots parts = open_pickle(item_of(pickled, 0), carried.size());
    return put_each(carried, 0, carried.size(), parts, 1);
  }

  /// The same when the arrays are too many to be described one by one.
  Payload finish_with_table(nb::handle pickled) {
    const auto carried = nb::borrow<nb::list>(item_of(pickled, 1));
    room_ = SIZE_MAX / 2;
    std::deque<OutTable> batches;
    for (std::size_t first = 0; first < carried.size(); first += kArraysPerBatch) {
      const std::size_t count = std::min(kArraysPerBatch, carried.size() - first);
      if (!put_each(carried, first, count, Writer(batches.emplace_back()).list(count), 0)) {
        throw std::runtime_error("an array changed while it was being sent");
      }
    }
    settle_arrays();
    Value::List items;
    for (; !batches.empty(); batches.pop_front()) {
      Value batch = to_value(take_written(batches.front()));
      std::ranges::move(*batch.get_if<Value::List>(), std::back_inserter(items));
    }
    const Value table = Value::Alternative{
        std::string(kTableTag), std::make_unique<Value>(to_table(items, options_.timeout))};
    detail::Codec<Value>::write(open_pickle(item_of(pickled, 0), 1)[1], table);
    return {take_written(table_), std::move(moves_)};
  }

  Payload finish() {
    settle_arrays();
    // A long payload crosses in a block, and it is here that a queue's `put` waits for the pool.
    if (options_.share_torch && table_.payload.size() > kInlineBytes) {
      allocate(table_.payload.size(), cpu(), options_.timeout);
    }
    return {take_written(table_), std::move(moves_)};
  }

  [[nodiscard]] bool has_arrays() const { return !arrays_.empty(); }

  MetContainers met;

 private:
  /// The NumPy array that is sent for one of JAX's, or one whose dtype is not NumPy's own.
  struct Substitute {
    nb::object original;
    nb::object array;
    std::string form;
  };

  /// One that may be in the message again. Its repeats name the same block, if it has one.
  struct MetString {
    nb::object object;
    StorageRef copy;
  };

  static Encoded take_written(OutTable& table) {
    if (table.error) throw *std::move(table.error);
    return Encoded(std::move(table));
  }

  [[nodiscard]] bool is_compact() const { return purpose_ == Purpose::send && !options_.is_value; }

  void settle_arrays() {
    if (arrays_.empty()) return;
    const bool may_inline = is_compact() && !options_.is_by_wire_name;
    arrays_.settle(purpose_, options_, may_inline ? room_ - std::min(used(), room_) : 0);
  }

  /// No less than the message takes, even once C++ has passed it on without the compact forms.
  [[nodiscard]] std::size_t used() const { return table_.payload.size() + charged_; }
  [[nodiscard]] bool fits(std::size_t bytes) const {
    return bytes <= room_ && used() <= room_ - bytes;
  }
  /// For bytes that are not in the payload, or not yet.
  bool charge(std::size_t bytes) {
    if (!fits(bytes)) return false;
    charged_ += bytes;
    return true;
  }
  [[nodiscard]] bool can_open(const Writer& writer, std::size_t cells,
                              std::string_view names = {}) const {
    if (writer.table().error) throw Error(*writer.table().error);
    return WireAccess::depth(writer) < kMaxDepth && fits((cells * sizeof(Cell)) + names.size());
  }
  [[nodiscard]] std::optional<Writer> open(const Writer& writer, std::string_view label) const {
    return can_open(writer, 1, label) ? writer.alternative(label) : std::nullopt;
  }

  bool put(PyObject* object, const Writer& writer) {
    return put_plain(object, writer) || put_other(nb::borrow(object), writer);
  }
  bool put_held(nb::handle object, const Writer& writer) {
    return put_plain(object.ptr(), writer) || put_other(object, writer);
  }

  /// The most common objects, for which no Python code runs. False for any other.
  [[gnu::always_inline]] bool put_plain(PyObject* object, const Writer& writer) {
    if (PyUnicode_CheckExact(object)) {
      if (!PyUnicode_IS_COMPACT_ASCII(object)) return false;
      const std::string_view text = ascii_in(object);
      if (text.size() > short_text_bytes_ || !fits(text.size())) return false;
      writer.text(text);
    } else if (PyLong_CheckExact(object)) {
      std::int64_t number = 0;
      if (!read_integer(object, number)) return false;
      writer.integer(number);
    } else if (PyFloat_CheckExact(object)) {
      writer.real(PyFloat_AS_DOUBLE(object));
    } else if (PyBool_Check(object)) {
      writer.boolean(object == Py_True);
    } else {
      return object == Py_None;
    }
    return true;
  }

  bool put_other(nb::handle object, const Writer& writer) {
    PyObject* const raw = object.ptr();
    if (options_.packing != Packing::none && put_packed(object, writer)) return true;
    if (PyList_CheckExact(raw) || PyTuple_CheckExact(raw) || PyDict_CheckExact(raw)) {
      return put_container(object, writer,
                           [&](const Writer& place) { return put_builtin(raw, place); });
    }
    if (last_form_ != nullptr && object.type().is(last_form_->cls)) {
      return put_as(*last_form_, object, writer);
    }
    if (PyBytes_CheckExact(raw)) return put_string(object, bytes_in(object), writer);
    if (PyUnicode_CheckExact(raw)) {
      nb::object holder;
      const auto text = utf8_of(object, holder);
      return text && put_string(object, *text, writer);
    }
    if (PyLong_CheckExact(raw)) {
      std::uint64_t large = 0;
      if (!nb::try_cast(object, large)) return false;
      writer.unsigned_integer(large);
      return true;
    }
    return put_array_or_form(object, writer);
  }

  bool put_array_or_form(nb::handle object, const Writer& writer) {
    if (is_ndarray(object)) {
      if (auto array = read_ndarray(object))
        return put_array(writer, *std::move(array), "", object);
    } else if (is_moved(object)) {
      const nb::object claim = nb::cast(Claim(object));
      return put_held(nb::borrow(add_claim(claim).array()), writer);
    } else if (is_torch(object)) {
      if (auto read = read_torch(object, options_.share_torch, options_.timeout)) {
        return put_array(writer, std::move(read->array), read->form, object, read->storage);
      }
    } else if (is_reference(object)) {
      if (!can_open(writer, 0)) return false;
      references_.push_back(encode_reference(object, writer));
      return true;
    } else if (nb::isinstance<View>(object)) {
      return put_array(writer, nb::cast<const View&>(object).array(), "", object);
    } else if (nb::isinstance<Claim>(object)) {
      add_claim(object);  // The array is elsewhere, in a pickle.
      return true;
    } else if (nb::isinstance<FuturePlace>(object)) {
      return put_place(object, writer);
    }
    const ClassForm& form = form_of(object.type());
    if (form.kind != ClassForm::Kind::in_parts) last_form_ = &form;  // An array's may differ.
    return put_as(form, object, writer);
  }

  bool put_place(nb::handle object, const Writer& writer) {
    const FuturePlace& place = *nb::inst_ptr<FuturePlace>(object);
    if (!can_open(writer, 1, kPlaceTag)) return false;
    references_.push_back(nb::borrow(object));
    place.write(writer);
    return true;
  }

  const Claim& add_claim(nb::handle object) {
    const Claim& claim = *nb::inst_ptr<Claim>(object);
    if (claim.holding() != nullptr) arrays_.give_away(*claim.holding());
    moves_.add(nb::borrow(object));
    return claim;
  }

  bool put_string(nb::handle object, std::string_view bytes, const Writer& writer) {
    if (!fits(bytes.size())) return false;
    const bool is_text = PyUnicode_CheckExact(object.ptr());
    StorageRef unshared;
    StorageRef* copy = &unshared;
    if (bytes.size() > kRepeatableBytes && Py_REFCNT(object.ptr()) > kSoleReferences) {
      const auto [entry, is_new] =
          strings_.try_emplace(object.ptr(), MetString{nb::borrow(object)});
      if (!is_new && options_.share_torch) return false;  // A pickle keeps the two as one object.
      copy = &entry->second.copy;
    }
    if (!*copy && is_compact()) *copy = copy_if_long(bytes);
    if (StorageRef block = *copy) {
      const auto place = open(writer, is_text ? detail::kTextLabel : detail::kBytesLabel);
      if (!place) return false;
      Layout layout = Array::of_bytes({0, bytes.size()}, cpu()).layout;
      put_bulk(detail::TensorAccess::make<Tensor>(std::move(block), std::move(layout)), *place);
      return charge(bytes.size());
    }
    is_text ? writer.text(bytes) : writer.bytes(std::as_bytes(std::span(bytes)));
    return true;
  }

  bool put_packed(nb::handle object, const Writer& writer) {
    const bool is_stacked = options_.packing == Packing::of_stacked_records;
    auto packed = pack_if_strings(object, is_stacked, options_.timeout);
    if (!packed) return false;
    detail::Codec<Value>::write(writer, packed_.emplace_back(*std::move(packed)));
    return true;
  }

  void put_bulk(Tensor tensor, const Writer& writer) {
    detail::Codec<Tensor>::write(writer, bulk_.emplace_back(std::move(tensor)));
  }

  /// The parts of a pickled message, of which the first is written.
  Slots open_pickle(nb::handle pickle, std::size_t more) {
    const Slots parts = root_.alternative(kPickleTag).value().list(more + 1);
    if (const std::string_view bytes = bytes_in(pickle); bytes.size() <= kInlineBytes) {
      parts[0].bytes(std::as_bytes(std::span(bytes)));
    } else {
      put_bulk(tensor_of_bytes(bytes, options_.timeout), parts[0]);
    }
    return parts;
  }

  bool put_each(const nb::list& items, std::size_t first, std::size_t count, const Slots& slots,
                std::size_t first_slot) {
    for (std::size_t i = 0; i < count; ++i) {
      if (!put_held(nb::object(items[first + i]), slots[first_slot + i])) return false;
    }
    return true;
  }

  /// `fill` is given the place for the contents of `object`.
  template <class Fill>
  bool put_container(nb::handle object, const Writer& writer, Fill fill) {
    const bool is_empty_tuple = PyTuple_CheckExact(object.ptr()) && Py_SIZE(object.ptr()) == 0;
    if (Py_REFCNT(object.ptr()) <= kSoleReferences || WireAccess::depth(writer) == 0 ||
        is_empty_tuple) {
      return fill(writer);
    }
    if (found_ != nullptr) {
      const auto index = found_->find(object);
      if (!index || !(*found_)[*index].is_repeated) return fill(writer);
      const auto place = open(writer, std::string(kRepeatPrefix).append(std::to_string(*index)));
      return place && fill(*place);
    }
    if (const auto index = met.find(object)) {
      met.mark_repeated(*index);
      return charge(met[*index].bytes);
    }
    const std::size_t index = met.add(object);
    const std::size_t before = used();
    if (!fill(writer)) return false;
    met[index].bytes = used() - before;
    return true;
  }

  bool put_builtin(PyObject* container, const Writer& writer) {
    if (PyList_CheckExact(container)) return put_items(container, writer);
    if (PyDict_CheckExact(container)) return put_dict(container, writer);
    const auto place = open(writer, kTupleTag);
    return place && put_items(container, *place);
  }

  bool put_items(PyObject* sequence, const Writer& writer) {
    const auto size = static_cast<std::size_t>(Py_SIZE(sequence));
    if (!can_open(writer, size)) return false;
    const std::size_t with_cells = used() + (size * sizeof(Cell));
    if (write_if_numbers({PySequence_Fast_ITEMS(sequence), size}, writer)) {
      return charge(with_cells - used());
    }
    const Slots slots = writer.list(size);
    for (std::size_t i = 0; i < size; ++i) {
      if (std::cmp_not_equal(Py_SIZE(sequence), size)) changed_meanwhile();
      if (!put(PySequence_Fast_ITEMS(sequence)[i], slots[i])) return false;
    }
    return true;
  }

  bool put_dict(PyObject* dict, const Writer& writer) {
    const Py_ssize_t size = PyDict_GET_SIZE(dict);
    if (!can_open(writer, 2 * size)) return false;
    const Slots slots = writer.map(size);
    for (Py_ssize_t position = 0, i = 0; i < size; ++i) {
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      if (PyDict_GET_SIZE(dict) != size || PyDict_Next(dict, &position, &key, &value) == 0) {
        changed_meanwhile();
      }
      const auto held = nb::borrow(value);
      if (!put(key, slots[2 * i]) || !put_held(held, slots[(2 * i) + 1])) return false;
    }
    return true;
  }

  bool put_array(const Writer& writer, Array&& array, std::string_view form, nb::handle object,
                 nb::handle described = {}) {
    const std::size_t rank = array.layout.rank();
    arrays_.add(writer, std::move(array), form, object, described);
    return charge(kArrayBytes + form.size() + (2 * rank * sizeof(std::int64_t)));
  }

  const ClassForm& form_of(nb::handle cls) {
    for (const auto& form : forms_) {
      if (form->cls.is(cls)) return *form;
    }
    return *forms_.emplace_back(std::make_unique<ClassForm>(cls, options_));
  }

  bool put_as(const ClassForm& form, nb::handle object, const Writer& writer) {
    switch (form.kind) {
      case ClassForm::Kind::scalar:
        return put_labelled(form.label, number_in(object, item_of(form.form, 2)), writer);
      case ClassForm::Kind::enumerator:
        return put_labelled(form.label, value_of_member(object), writer);
      case ClassForm::Kind::fields:
        return put_container(object, writer,
                             [&](const Writer& place) { return put_fields(form, object, place); });
      case ClassForm::Kind::in_parts:
        return put_parts(item_of(form.form, 2), object, writer);
      case ClassForm::Kind::pickled:
        break;
    }
    return false;
  }

  /// A NumPy scalar as a `type`. Invalid if that would lose some of it.
  static nb::object number_in(nb::handle scalar, nb::handle type) {
    if (type.is(reinterpret_cast<PyObject*>(&PyLong_Type))) {
      return checked(PyNumber_Index(scalar.ptr()));
    }
    if (type.is(reinterpret_cast<PyObject*>(&PyBool_Type))) return nb::bool_(scalar);
    nb::object number = checked(PyNumber_Float(scalar.ptr()));
    const bool is_nan = std::isnan(PyFloat_AS_DOUBLE(number.ptr()));
    return !is_nan || Forms::get().survives_as_float(scalar).is(Py_True) ? number : nb::object();
  }

  /// Invalid unless C++ could read it.
  static nb::object value_of_member(nb::handle member) {
    nb::object value = nb::getattr(member, Forms::get().member_value);
    const bool is_plain = PyLong_CheckExact(value.ptr()) || PyUnicode_CheckExact(value.ptr());
    return is_plain ? value : nb::object();
  }

  bool put_labelled(std::string_view label, nb::handle content, const Writer& writer) {
    const auto place = content ? open(writer, label) : std::nullopt;
    return place && put_held(content, *place);
  }

  bool put_fields(const ClassForm& form, nb::handle object, const Writer& writer) {
    FieldValues values;
    std::string unset;
    if (!form.storage.value().read(object, values, unset)) return false;
    std::optional<Writer> place = writer;
    if (!form.label.empty()) {
      if (!unset.empty()) place = open(writer, unset.insert(0, kUnsetPrefix));
      if (place) place = open(*place, form.label);
    }
    return place && put_record(form.names, values, *place);
  }

  bool put_record(std::string_view names, const FieldValues& values, const Writer& writer) {
    if (!can_open(writer, values.size(), names)) return false;
    const Slots slots = writer.record(names, values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!put_held(values[i], slots[i])) return false;
    }
    return true;
  }

  bool put_named_dict(nb::handle name, const nb::dict& fields, const Writer& writer) {
    const nb::list keys = fields.keys();
    FieldValues values;
    for (const auto [key, value] : fields) values.push_back(nb::borrow(value));
    if (values.size() != keys.size()) changed_meanwhile();
    const auto names = names_of(name, keys);
    return names && put_record(*names, values, writer);
  }

  bool put_substitute(const Substitute& substitute, const Writer& writer) {
    auto array = read_ndarray(substitute.array);
    if (!array) return false;
    // What stands in for another library's array is read-only whatever that one is.
    array->is_read_only = array->is_read_only && is_ndarray(substitute.original);
    return put_array(writer, *std::move(array), substitute.form, substitute.array);
  }

  bool put_parts(nb::handle take_apart, nb::handle object, const Writer& writer) {
    if (const auto known = substitutes_.find(object.ptr()); known != substitutes_.end()) {
      return put_substitute(known->second, writer);
    }
    const nb::object form = take_apart(object);
    if (form.is_none()) return false;
    const auto kind = static_cast<Form>(nb::cast<int>(item_of(form, 0)));
    const nb::handle head = item_of(form, 1);
    const nb::object content = nb::borrow(item_of(form, 2));
    nb::object holder;
    const auto name = utf8_of(head, holder);
    if (!name) return false;
    if (kind == Form::capsule) {
      auto array = read_capsule(content);
      return array && put_array(writer, *std::move(array), *name, object, form);
    }
    if (kind == Form::substitute) {
      Substitute& substitute = substitutes_[object.ptr()];
      substitute = {nb::borrow(object), content, std::string(*name)};
      return put_substitute(substitute, writer);
    }
    if (kind == Form::variant) return put_labelled(*name, content, writer);
    return put_container(object, writer, [&](const Writer& place) {
      if (kind == Form::object) return put_labelled(*name, content, place);
      return put_named_dict(head, nb::cast<nb::dict>(content), place);
    });
  }

  Purpose purpose_;
  const EncodeOptions& options_;
  MetContainers* found_;
  std::size_t room_ = kMaxBytes;
  std::size_t charged_ = 0;
  std::size_t short_text_bytes_ = options_.share_torch ? kRepeatableBytes : kShortTextBytes;
  OutTable table_;
  Writer root_{table_};
  Moves moves_;
  // These three keep the storages that the table names.
  OutgoingArrays arrays_;
  std::vector<Tensor> bulk_;
  std::deque<Value> packed_;
  std::vector<nb::object> references_;
  std::vector<std::unique_ptr<ClassForm>> forms_;
  const ClassForm* last_form_ = nullptr;
  std::unordered_map<PyObject*, Substitute> substitutes_;
  std::unordered_map<PyObject*, MetString> strings_;
};

nb::object pickle_of(nb::handle object, Purpose purpose, const EncodeOptions& options) {
  nb::object seconds = nb::none();
  if (!options.timeout.is_never()) {
    seconds = nb::float_(std::chrono::duration<double>(options.timeout.length()).count());
  }
  return Forms::get().pickle(object, options.share_torch, seconds, purpose == Purpose::share);
}

}  // namespace

Payload encode_for(Purpose purpose, nb::handle object, const EncodeOptions& options) {
  const TorchViewSearch search;
  std::optional<Encoder> encoder(std::in_place, purpose, options);
  bool has_form = encoder->put_message(object);
  if (has_form && encoder->met.has_repeats()) {
    MetContainers found = std::move(encoder->met);
    has_form = encoder.emplace(purpose, options, &found).put_message(object);
  }
  if (!has_form) {
    encoder.emplace(purpose, options);
    const nb::object pickled = pickle_of(object, purpose, options);
    if (!encoder->put_pickled(pickled)) {
      return encoder.emplace(purpose, options).finish_with_table(pickled);
    }
  }
  if (purpose != Purpose::send && !encoder->has_arrays()) {
    throw Error(ErrorKind::type_mismatch,
                fmt::format("expected an array or something that holds one, found {}",
                            nb::inst_name(object).c_str()));
  }
  return encoder->finish();
}

Payload encode(nb::handle object, const EncodeOptions& options) {
  return encode_for(Purpose::send, object, options);
}

}  // namespace baton::python
