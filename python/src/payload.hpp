#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "baton/value.hpp"
#include "python/src/node.hpp"

// Python objects as messages. Everything here needs the GIL and reports failure by throwing. A
// `Value` holds no Python object, so it may be written, retried and dropped without the GIL.

namespace baton::python {

namespace nb = nanobind;

struct EncodeOptions {
  /// As `torch.multiprocessing`: tensors and storages move into the pool in place and arrive
  /// shared, and what is pickled is pickled as `multiprocessing` does it.
  bool share_torch = false;
  /// For a message with many receivers: the value holds no `TensorMut`, so it can be copied.
  bool fan_out = false;
  /// For a receiver that stores the elements: what PyTorch has shared goes as any other tensor.
  bool is_stored = false;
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
  void add(nb::object move) { moves_.push_back(std::move(move)); }
  /// Takes the arrays from their sender. Call it once the send has succeeded.
  void commit();

 private:
  std::vector<nb::object> moves_;
};

struct Payload {
  Value value;
  Moves moves;
};

/// Takes the snapshots, so `object` may change as soon as this returns.
Payload encode(nb::handle object, const EncodeOptions& options = {});

nb::object decode(Value value, const DecodeOptions& options = {});

/// Adds arrays, `move`, `freeze` and the like to the extension module.
void bind_payload(nb::module_& module);

// What payloads need from the rest of the module.

/// `object` as a value if it is a ref or a channel end. Asked about every object that is not plain
/// data, those inside a pickle too.
std::optional<Value> encode_reference(nb::handle object);

/// The ref or channel end that `value` is, or an invalid object if it is neither. Asked about every
/// `Value::Reference`, `Value::Record` and `Value::Alternative` that is not the payload's own.
nb::object decode_reference(Value& value);

}  // namespace baton::python
