// From a Python object to a `Value`: part by part if every part has a form, and else as one pickle.

#include <fmt/core.h>

#include <memory>
#include <unordered_map>
#include <utility>

#include "python/src/payload_arrays.hpp"
#include "python/src/tensor_dlpack.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch.hpp"

namespace baton::python {
namespace {

using detail::TensorAccess;

/// Both leave room for what the message is wrapped in. Past either it is pickled.
constexpr std::size_t kMaxDepth = detail::kMaxNesting - 16;
constexpr std::size_t kMaxBytes = detail::kMaxMessageBytes / 8 * 7;
/// No less than a value takes beside its contents.
constexpr std::size_t kValueBytes = 56;
/// What fits in a ring. More travels better as a tensor.
constexpr std::size_t kInlineBytes = 15 << 10;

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
  Encoder(const EncodeOptions& options, std::size_t room) : options_(options), room_(room) {}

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
    if (PyList_CheckExact(raw)) return is_new(object) && put_items(raw, slot, depth);
    if (PyTuple_CheckExact(raw)) return put_items(raw, open(slot, kTupleTag), depth + 1);
    if (PyDict_CheckExact(raw)) return is_new(object) && put_dict(raw, slot, depth);
    if (is_ndarray(object)) {
      auto array = read_ndarray(object);
      return array && put_array(slot, *std::move(array), "", object);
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
    if (nb::isinstance<Loan>(object)) return put_loan(nb::cast<const Loan&>(object), slot);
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
      return;
    }
    const auto start = reinterpret_cast<Address>(pickle.c_str());
    Array bytes = Array::of_bytes({start, start + pickle.size()}, cpu());
    items[0] = TensorAccess::make<Tensor>(copy_of(bytes.extent, cpu(), 0, options_.timeout),
                                          std::move(bytes.layout));
  }

  OutgoingArrays arrays;
  Moves moves;

 private:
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

  /// A program written for `multiprocessing` may count on one list arriving as one list.
  bool is_new(nb::handle object) {
    return !options_.share_torch || met_.try_emplace(object.ptr(), nb::borrow(object)).second;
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

  static bool put_loan(const Loan& loan, Value& slot) {
    Layout bytes = Array::of_bytes({0, loan.block->size()}, cpu()).layout;
    return set(open(slot, kLoanTag), TensorAccess::make<Tensor>(loan.block, std::move(bytes)));
  }

  bool put_form(nb::handle object, Value& slot, std::size_t depth) {
    const nb::object found = Forms::get().take_apart(object, options_.share_torch);
    if (found.is_none()) return false;
    const auto form = nb::cast<nb::tuple>(found);
    const auto kind = static_cast<Form>(nb::cast<int>(form[0]));
    if (kind == Form::move) {
      const nb::object block = form[1].attr("block");
      if (!block.is_none()) arrays.give_away(nb::cast<const View&>(block).held());
      moves.add(form[1]);
      return put(form[2], slot, depth);
    }
    std::string name;
    if (!put_name(form[1], name)) return false;
    if (kind == Form::capsule) {
      auto array = read_capsule(form[2]);
      return array && put_array(slot, *std::move(array), name, object, form);
    }
    if (!is_new(object)) return false;
    if (kind == Form::variant) return put(form[2], open(slot, name), depth + 1);
    slot = Value::Record{.name = std::move(name)};
    return put_entries(nb::cast<nb::dict>(form[2]).ptr(), slot.get_if<Value::Record>()->fields,
                       depth,
                       [&](nb::handle key, std::string& place) { return put_name(key, place); });
  }

  const EncodeOptions& options_;
  std::size_t room_;
  std::unordered_map<PyObject*, nb::object> met_;
};

}  // namespace

Payload encode_for(Purpose purpose, nb::handle object, const EncodeOptions& options) {
  Payload payload;
  // No C++ reads what is sent for `multiprocessing`, and a long pickle is the faster.
  std::optional<Encoder> encoder(std::in_place, options,
                                 options.share_torch ? kInlineBytes : kMaxBytes);
  if (!encoder->put(object, payload.value, 0) || !encoder->arrays.can_be_aligned()) {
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
  return payload;
}

Payload encode(nb::handle object, const EncodeOptions& options) {
  return encode_for(Purpose::send, object, options);
}

}  // namespace baton::python
