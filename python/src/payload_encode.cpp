// From a Python object to a `Value`: part by part if every part has a form, and else as one pickle.

#include <fmt/core.h>

#include <memory>
#include <unordered_map>
#include <utility>

#include "python/src/payload_arrays.hpp"
#include "python/src/payload_repeats.hpp"
#include "python/src/payload_table.hpp"
#include "python/src/tensor_dlpack.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch.hpp"

namespace baton::python {
namespace {

/// Both leave room for what the message is wrapped in. Past either it is pickled.
constexpr std::size_t kMaxDepth = detail::kMaxNesting - 16;
constexpr std::size_t kMaxBytes = detail::kMaxMessageBytes / 8 * 7;
/// No less than a value takes beside its contents.
constexpr std::size_t kValueBytes = 56;
/// What fits in a ring. More travels better as a tensor.
constexpr std::size_t kInlineBytes = 15 << 10;
/// More arrays than this beside a pickle go into a table.
constexpr std::size_t kMostListedArrays = 4096;
/// A container with no more references than its parent's and the encoder's is met once.
constexpr Py_ssize_t kSoleReferences = 2;

Value::Bytes bytes_of(nb::handle bytes) {
  const auto* const data = reinterpret_cast<const std::byte*>(PyBytes_AS_STRING(bytes.ptr()));
  return {data, data + PyBytes_GET_SIZE(bytes.ptr())};
}

/// UTF-8, with the bytes that `surrogateescape` stands for. Empty if that would not decode alike.
std::optional<std::string> text_of(nb::handle text) {
  Py_ssize_t size = 0;
  if (const char* const utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    return std::string(utf8, size);
  }
  PyErr_Clear();
  const auto raw =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  PyErr_Clear();
  if (!raw.is_valid() || !raw.attr("decode")("utf-8", "surrogateescape").equal(text)) return {};
  return std::string(raw.c_str(), raw.size());
}

[[noreturn]] void changed_meanwhile() {
  throw std::runtime_error("a container changed size while it was being sent");
}

/// Each `put` gives false if the message has to be pickled.
class Encoder {
 public:
  /// Without `found`, it leaves out each repeat of a container, and `met` tells whether there was
  /// one. Given that, it writes them all. So only a message that fits has its repeats written.
  Encoder(const EncodeOptions& options, std::size_t room, MetContainers* found = nullptr)
      : options_(options), room_(room), found_(found) {}

  bool put_message(nb::handle object, Value& slot) {
    slot = Value();
    return put(object, slot, 0) && arrays.can_be_aligned();
  }

  bool put(nb::handle object, Value& slot, std::size_t depth) {
    if (depth > kMaxDepth || !charge(kValueBytes)) return false;
    PyObject* const raw = object.ptr();
    if (object.is_none()) return true;
    if (PyBool_Check(raw)) return set(slot, raw == Py_True);
    if (PyLong_CheckExact(raw)) return put_integer(raw, slot);
    if (PyFloat_CheckExact(raw)) return set(slot, PyFloat_AS_DOUBLE(raw));
    if (PyUnicode_CheckExact(raw)) {
      auto text = text_of(object);
      return text && charge(text->size()) && set(slot, *std::move(text));
    }
    if (PyBytes_CheckExact(raw)) return charge(PyBytes_GET_SIZE(raw)) && set(slot, bytes_of(raw));
    if (PyList_CheckExact(raw) || PyTuple_CheckExact(raw) || PyDict_CheckExact(raw)) {
      return put_container(object, slot, depth, [&](Value& place, std::size_t level) {
        return put_builtin(raw, place, level);
      });
    }
    if (is_ndarray(object)) {
      auto array = read_ndarray(object);
      if (!array) return put_form(object, slot, depth);
      return put_array(slot, *std::move(array), "", object);
    }
    if (is_torch(object)) {
      auto read = read_torch(object, options_.share_torch, options_.timeout);
      if (!read) return put_form(object, slot, depth);
      return put_array(slot, std::move(read->array), read->form, object, read->storage);
    }
    if (auto reference = encode_reference(object)) return set(slot, *std::move(reference));
    if (nb::isinstance<View>(object)) {
      return put_array(slot, nb::cast<const View&>(object).array(), "", object);
    }
    return put_form(object, slot, depth);
  }

  void put_pickle(nb::handle object, Purpose purpose, Value& slot) {
    const nb::object parts = Forms::get().pickling.attr("take_apart")(
        object, options_.share_torch, seconds(), purpose == Purpose::share);
    const auto pickle = nb::cast<nb::bytes>(parts[0]);
    const auto carried = nb::cast<nb::list>(parts[1]);
    Value& held = open(slot, kPickleTag);
    held = Value::List(carried.size() + 1);
    auto& items = *held.get_if<Value::List>();
    for (std::size_t i = 0; i < carried.size(); ++i) {
      if (!put(carried[i], items[i + 1], 0)) {
        throw std::runtime_error("an array changed while it was being sent");
      }
    }
    if (pickle.size() <= kInlineBytes) {
      items[0] = bytes_of(pickle);
    } else {
      items[0] = tensor_of_bytes({pickle.c_str(), pickle.size()}, options_.timeout);
    }
  }

  OutgoingArrays arrays;
  Moves moves;
  MetContainers met;

 private:
  /// The NumPy array that is sent for one of JAX's, or one whose dtype is not NumPy's own.
  struct Substitute {
    nb::object original;
    nb::object array;
    std::string form;
  };

  static bool set(Value& slot, Value value) {
    slot = std::move(value);
    return true;
  }

  static Value& open(Value& slot, std::string_view tag) {
    slot = Value::Alternative{std::string(tag), std::make_unique<Value>()};
    return *slot.get_if<Value::Alternative>()->value;
  }

  bool charge(std::size_t bytes) {
    if (bytes > room_) return false;
    room_ -= bytes;
    return true;
  }

  /// `fill` is given the slot and the depth for the contents of `object`.
  template <class Fill>
  bool put_container(nb::handle object, Value& slot, std::size_t depth, Fill fill) {
    const bool is_empty_tuple = PyTuple_CheckExact(object.ptr()) && Py_SIZE(object.ptr()) == 0;
    if (depth == 0 || Py_REFCNT(object.ptr()) <= kSoleReferences || is_empty_tuple) {
      return fill(slot, depth);
    }
    if (found_ != nullptr) {
      const auto index = found_->find(object);
      if (!index || !(*found_)[*index].is_repeated) return fill(slot, depth);
      return charge(kValueBytes) &&
             fill(open(slot, fmt::format("{}{}", kRepeatPrefix, *index)), depth + 1);
    }
    if (const auto index = met.find(object)) {
      met[*index].is_repeated = true;
      return charge(met[*index].bytes);
    }
    const std::size_t index = met.add(object);
    const std::size_t room = room_;
    if (!fill(slot, depth)) return false;
    met[index].bytes = room - room_;
    return true;
  }

  bool put_builtin(PyObject* container, Value& slot, std::size_t depth) {
    if (PyList_CheckExact(container)) return put_items(container, slot, depth);
    if (PyDict_CheckExact(container)) return put_dict(container, slot, depth);
    return put_items(container, open(slot, kTupleTag), depth + 1);
  }

  [[nodiscard]] nb::object seconds() const {
    if (options_.timeout.is_never()) return nb::none();
    return nb::float_(std::chrono::duration<double>(options_.timeout.length()).count());
  }

  static bool put_integer(PyObject* integer, Value& slot) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow == 0) return set(slot, number);
    std::uint64_t large = 0;
    return nb::try_cast(nb::handle(integer), large) && set(slot, large);
  }

  // Other threads run while Python code does, so each item is held while it is encoded.
  bool put_items(PyObject* sequence, Value& slot, std::size_t depth) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(sequence);
    if (size * kValueBytes > room_) return false;
    slot = Value::List(size);
    for (Py_ssize_t i = 0; Value & item : *slot.get_if<Value::List>()) {
      if (PySequence_Fast_GET_SIZE(sequence) != size) changed_meanwhile();
      if (!put(nb::borrow(PySequence_Fast_GET_ITEM(sequence, i++)), item, depth + 1)) return false;
    }
    return true;
  }

  template <class Entries, class PutKey>
  bool put_entries(PyObject* dict, Entries& entries, std::size_t depth, PutKey put_key) {
    const Py_ssize_t size = PyDict_GET_SIZE(dict);
    if (size * kValueBytes > room_) return false;
    entries.resize(size);
    Py_ssize_t position = 0;
    for (auto& [key_slot, value_slot] : entries) {
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      if (PyDict_GET_SIZE(dict) != size || PyDict_Next(dict, &position, &key, &value) == 0) {
        changed_meanwhile();
      }
      const auto held = nb::borrow(value);
      if (!put_key(nb::borrow(key), key_slot) || !put(held, value_slot, depth + 1)) return false;
    }
    return true;
  }

  bool put_dict(PyObject* dict, Value& slot, std::size_t depth) {
    slot = Value::Map();
    return put_entries(dict, *slot.get_if<Value::Map>(), depth,
                       [&](nb::handle key, Value& place) { return put(key, place, depth + 1); });
  }

  bool put_name(nb::handle name, std::string& place) {
    auto text = text_of(name);
    if (!text) return false;
    place = *std::move(text);
    return charge(place.size() + 1);
  }

  bool put_array(Value& slot, Array array, std::string_view form, nb::handle object,
                 nb::handle described = {}) {
    const std::size_t rank = array.layout.rank();
    arrays.add(slot, std::move(array), form, object, described);
    return charge((3 * kValueBytes) + form.size() + (2 * rank * sizeof(std::int64_t)));
  }

  bool put_substitute(const Substitute& substitute, Value& slot) {
    auto array = read_ndarray(substitute.array);
    if (!array) return false;
    // What stands in for another library's array is read-only whatever that one is.
    array->is_read_only = array->is_read_only && is_ndarray(substitute.original);
    return put_array(slot, *std::move(array), substitute.form, substitute.array);
  }

  bool put_record(std::string name, nb::handle fields, Value& slot, std::size_t depth) {
    slot = Value::Record{.name = std::move(name)};
    return put_entries(nb::cast<nb::dict>(fields).ptr(), slot.get_if<Value::Record>()->fields,
                       depth,
                       [&](nb::handle key, std::string& place) { return put_name(key, place); });
  }

  bool put_form(nb::handle object, Value& slot, std::size_t depth) {
    if (const auto known = substitutes_.find(object.ptr()); known != substitutes_.end()) {
      return put_substitute(known->second, slot);
    }
    if (!labels_.is_valid()) labels_ = nb::dict();
    const nb::object found = Forms::get().take_apart(object, options_.share_torch, labels_);
    if (found.is_none()) return false;
    const auto form = nb::cast<nb::tuple>(found);
    const auto kind = static_cast<Form>(nb::cast<int>(form[0]));
    const nb::object content = form[2];
    if (kind == Form::move) {
      const nb::object block = form[1].attr("block");
      if (!block.is_none()) arrays.give_away(nb::cast<const View&>(block).held());
      moves.add(form[1]);
      return put(content, slot, depth);
    }
    std::string name;
    if (!put_name(form[1], name)) return false;
    if (kind == Form::capsule) {
      auto array = read_capsule(content);
      return array && put_array(slot, *std::move(array), name, object, form);
    }
    if (kind == Form::substitute) {
      Substitute& substitute = substitutes_[object.ptr()];
      substitute = {nb::borrow(object), content, std::move(name)};
      return put_substitute(substitute, slot);
    }
    if (kind == Form::variant) return put(content, open(slot, name), depth + 1);
    return put_container(object, slot, depth, [&](Value& place, std::size_t level) {
      if (kind == Form::object) return put(content, open(place, name), level + 1);
      return put_record(std::move(name), content, place, level);
    });
  }

  const EncodeOptions& options_;
  std::size_t room_;
  MetContainers* found_;
  nb::object labels_;  // A dict, in which `take_apart` keeps what holds for one message.
  std::unordered_map<PyObject*, Substitute> substitutes_;
};

/// Puts the arrays beside a pickle into a table, if they are many.
void tabulate_arrays(Value& pickled, Timeout timeout) {
  auto& items = *pickled.get_if<Value::Alternative>()->value->get_if<Value::List>();
  if (items.size() <= kMostListedArrays) return;
  Value::List parts(2);
  parts[1] =
      Value::Alternative{std::string(kTableTag),
                         std::make_unique<Value>(to_table(std::span(items).subspan(1), timeout))};
  parts[0] = std::move(items[0]);
  items = std::move(parts);
}

}  // namespace

Payload encode_for(Purpose purpose, nb::handle object, const EncodeOptions& options) {
  const TorchViewSearch search;
  Payload payload;
  // No C++ reads what is sent for `multiprocessing`, and a long pickle is the faster.
  const std::size_t room = options.share_torch ? kInlineBytes : kMaxBytes;
  std::optional<Encoder> encoder(std::in_place, options, room);
  bool has_form = encoder->put_message(object, payload.value);
  if (has_form && encoder->met.has_repeats()) {
    MetContainers found = std::move(encoder->met);
    has_form = encoder.emplace(options, room, &found).put_message(object, payload.value);
  }
  if (!has_form) {
    encoder.emplace(options, SIZE_MAX);
    encoder->put_pickle(object, purpose, payload.value);
  }
  if (!encoder->arrays.empty()) {
    encoder->arrays.settle(purpose, options);
  } else if (purpose != Purpose::send) {
    throw Error(ErrorKind::type_mismatch,
                fmt::format("expected an array or something that holds one, found {}",
                            nb::inst_name(object).c_str()));
  }
  payload.moves = std::move(encoder->moves);
  if (!has_form && purpose == Purpose::send) {
    encoder.reset();
    tabulate_arrays(payload.value, options.timeout);
  }
  return payload;
}

Payload encode(nb::handle object, const EncodeOptions& options) {
  return encode_for(Purpose::send, object, options);
}

}  // namespace baton::python
