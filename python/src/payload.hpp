#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "baton/detail/encoded.hpp"
#include "baton/value.hpp"
#include "python/src/node.hpp"

// Python objects as messages. Everything here needs the GIL and reports failure by throwing. An
// `Encoded` holds no Python object, so it may be written, retried and dropped without the GIL.

namespace baton::python {

namespace nb = nanobind;

using detail::Encoded;

/// For a replay, to which strings go as packed_strings.hpp says.
enum class Packing : std::uint8_t { none, of_a_record, of_stacked_records };

struct EncodeOptions {
  /// As `torch.multiprocessing`: tensors and storages move into the pool in place and arrive
  /// shared, and what is pickled is pickled as `multiprocessing` does it.
  bool share_torch = false;
  /// For a message with many receivers: the value holds no `TensorMut`, so it can be copied.
  bool fan_out = false;
  /// For a receiver that stores the elements: what PyTorch has shared goes as any other tensor.
  /// It implies `labels_mappings`.
  bool is_stored = false;
  /// For what is stacked or split: a mapping of any class goes as a map under a label, where a
  /// pickle would hide its arrays. See baton/_arrays/mappings.py for what that keeps of it.
  bool labels_mappings = false;
  /// For an object that has just been decoded, and is then dropped: its arrays go without a copy.
  bool is_given_away = false;
  /// For what is made a `Value` before it is sent, and so gains nothing from the compact forms.
  bool is_value = false;
  Packing packing = Packing::none;
  /// For a message by wire name, or its reply. C++ may read an array as one that it shares with
  /// other processes, so even a small one takes a block.
  bool is_by_wire_name = false;
  /// How long a snapshot waits for room in the pool. It waits without the GIL, and Ctrl-C ends it.
  Timeout timeout = Timeout::never();
};

struct DecodeOptions {
  /// If false, a pickle is refused and no module is imported but NumPy and PyTorch.
  bool unpickle = true;
  /// Whether an array that names no library, as those from C++, becomes a PyTorch tensor.
  bool as_torch = false;
};

/// The arrays that a message gives away. Dropped without `commit`, it leaves them as they were.
class Moves {
 public:
  /// `move` is a `_core.Claim`.
  void add(nb::object move) { moves_.push_back(std::move(move)); }
  /// Takes the arrays from their sender. Call it once the send has succeeded.
  void commit();

 private:
  std::vector<nb::object> moves_;
};

struct Payload {
  Encoded value;
  Moves moves;
};

/// Takes the snapshots, so `object` may change as soon as this returns.
Payload encode(nb::handle object, const EncodeOptions& options = {});

/// It reads in place, and may run any Python code.
nb::object decode(const detail::Reader& message, const DecodeOptions& options = {});
inline nb::object decode(Encoded message, const DecodeOptions& options = {}) {
  return decode(message.reader(), options);
}

// For what takes a message apart, as batching does. Both go through the encoded form.

struct ValuePayload {
  Value value;
  Moves moves;
};

ValuePayload encode_value(nb::handle object, EncodeOptions options = {});
nb::object decode(Value value, const DecodeOptions& options = {});

Value to_value(Encoded message);
Encoded to_encoded(Value value);

/// Adds arrays, `move`, `freeze` and the like to the extension module.
void bind_payload(nb::module_& module);

// What payloads need from the rest of the module.

/// Whether it is a ref or a channel end. Asked about every object that is not plain data, those
/// inside a pickle too.
bool is_reference(nb::handle object);

/// Writes such an object, and gives what has to be kept for as long as the writer's table.
nb::object encode_reference(nb::handle object, const detail::Writer& writer);

/// The ref or channel end that `value` is, or an invalid object if it is neither. Asked about every
/// reference, every record without a label, and every list of a reference and an unsigned integer.
nb::object decode_reference(const detail::Reader& value);

}  // namespace baton::python
