#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "baton/value.hpp"
#include "patterns/src/nesting.hpp"
#include "python/src/imports.hpp"
#include "python/src/tensor_snapshot.hpp"

// What encoding and decoding agree on: the variants in which Python's own types travel, and the
// functions of baton/_arrays/forms.py. C++ reads through a variant whose name begins with '#'.

namespace baton::python {

inline constexpr std::string_view kTupleTag = detail::nesting::kTupleLabel;
/// Holds a list: the pickle, as bytes or a tensor, and then the arrays and refs that it names.
inline constexpr std::string_view kPickleTag = "Python pickle";
/// In a pickle's list, stands for all its arrays and refs: see payload_table.hpp.
inline constexpr std::string_view kTableTag = "#table";
/// Holds the number of a future among a call's arguments: see future_arguments.hpp.
inline constexpr std::string_view kPlaceTag = "#future";
/// Holds the reply that has taken that place, which numbers its repeats by itself.
inline constexpr std::string_view kReplyTag = "#reply";
/// Then a number: see payload_repeats.hpp.
inline constexpr std::string_view kRepeatPrefix = "#same:";
/// Then the fields of a dataclass that the object itself does not store.
inline constexpr std::string_view kUnsetPrefix = "#unset:";
/// Then a class. It holds a map: see baton/_arrays/mappings.py.
inline constexpr std::string_view kMappingPrefix = "#mapping:";
/// Begins the form of an array that travels as a NumPy array, and is made from one on arrival.
inline constexpr std::string_view kSubstitutePrefix = "numpy:";

/// Multiplying by it mixes a number's bits into the high ones.
inline constexpr std::uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;

inline nb::handle item_of(nb::handle tuple, std::size_t index) {
  return PyTuple_GET_ITEM(tuple.ptr(), static_cast<Py_ssize_t>(index));
}

inline std::string_view bytes_in(nb::handle bytes) {
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

/// For a string that `PyUnicode_IS_COMPACT_ASCII`.
inline std::string_view ascii_in(PyObject* text) {
  return {static_cast<const char*>(PyUnicode_DATA(text)),
          static_cast<std::size_t>(PyUnicode_GET_LENGTH(text))};
}

inline bool is_pickled(const Value& payload) {
  const auto* variant = payload.get_if<Value::Alternative>();
  return variant != nullptr && variant->name == kPickleTag;
}

/// The kind of tensor that has `rights`.
Value tensor_with(Rights rights, StorageRef block, Layout layout);

/// Empty unless `value` is a list, a map or a record, and in no compact form.
std::optional<detail::Items> items_in(const detail::Reader& value);

/// The tensor that `value` holds, whatever its rights. Throws if it is damaged.
Tensor read_any_tensor(const detail::Reader& value);

inline Rights rights_in(const Value& tensor) {
  if (tensor.get_if<TensorMut>() != nullptr) return Rights::unique;
  return tensor.get_if<SharedTensor>() != nullptr ? Rights::shared : Rights::frozen;
}

/// Drops the labels that say which containers are one object, and which fields an object stores.
/// Neither is true of what is stacked from several values, or split from one.
void drop_labels_of_instances(Value& payload);

/// What an array is besides its elements. A plain NumPy array has no tag.
struct ArrayTag {
  /// Empty for the name of any other variant.
  static std::optional<ArrayTag> parse(std::string_view name);

  /// Whether `name` is of a tag with a `shared_file`.
  static bool names_file(std::string_view name);

  [[nodiscard]] bool is_plain() const {
    return !is_read_only && !is_copied && identity == 0 && form.empty();
  }
  /// "#array:FLAGS:IDENTITY:FORM", perhaps with "@FILE" after the identity.
  [[nodiscard]] std::string name() const;

  bool is_read_only = false;
  bool is_copied = false;           ///< It travels frozen, and each receiver writes to a copy.
  bool is_copied_on_write = false;  ///< That copy is made page by page, where it can be.
  std::uint32_t identity = 0;  ///< Unless 0, all arrays of the message that have it are one object.
  std::string form;            ///< Its library and type, which only the Python side understands.
  std::string shared_file;     ///< Where PyTorch shares the tensor of which this is a snapshot.
};

/// The first item of what an `Encoder` of baton/_arrays/forms.py gives.
enum class Form : std::uint8_t { capsule, record, variant, object, substitute };

struct Forms {
  static const Forms& get() { return imported<Forms>(); }

  nb::module_ module = nb::module_::import_("baton._arrays.forms");
  nb::object form_of = module.attr("form_of");
  nb::object survives_as_float = module.attr("survives_as_float");
  nb::object make_array = module.attr("make_array");
  nb::object from_substitute = module.attr("from_substitute");
  nb::object record_maker = module.attr("record_maker");
  nb::object variant_maker = module.attr("variant_maker");
  nb::object pickle = from_python("baton._arrays.pickling", "take_apart");
  nb::object unpickle = from_python("baton._arrays.pickling", "put_together");
  nb::object member_value = interned("_value_");
};

}  // namespace baton::python
