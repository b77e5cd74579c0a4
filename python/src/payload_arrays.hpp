#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>
#include <vector>

#include "python/src/payload.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/tensor_snapshot.hpp"

namespace baton::python {

/// What a message is encoded for: `freeze` and `share` are a send to oneself.
enum class Purpose : std::uint8_t { send, freeze, share };

/// The arrays of a message. Nothing is copied until all are known, since views of one allocation
/// are copied together.
class OutgoingArrays {
 public:
  /// `slot` has to stay where it is. `described` is whatever keeps the elements alive.
  void add(Value& slot, Array array, std::string_view form, nb::handle object,
           nb::handle described);
  /// Arrays in `holding` go without a copy.
  void give_away(const Holding& holding) { given_.push_back(&holding); }

  [[nodiscard]] bool empty() const noexcept { return leaves_.empty(); }

  /// Whether aligned copies can take the place of those that are unaligned. If not, they have to go
  /// as bytes, beside a pickle.
  [[nodiscard]] bool can_be_aligned();

  /// Fills the slots.
  void settle(Purpose purpose, const EncodeOptions& options);

 private:
  struct Leaf : Array {
    Value* slot = nullptr;
    ArrayTag tag;
    nb::object object;
    nb::object described;
    Rights rights = Rights::unique;
    bool is_frozen = false;  ///< As the sender has it.
  };

  void mark_repeats();
  /// False if the leaf has to be copied.
  bool lend(Leaf& leaf, Purpose purpose, bool fan_out);
  /// As `multiprocessing` gives NumPy's arrays: each is writable, dense, and apart from the others.
  static void copy_as_pickled(std::span<Leaf*> leaves, Purpose purpose,
                              const EncodeOptions& options);
  static void grant(std::span<Array* const> views, Purpose purpose, bool fan_out);
  static void fill_slot(Leaf& leaf);

  std::vector<Leaf> leaves_;
  std::vector<const Holding*> given_;
};

/// As `encode`. For another purpose than a send, it is an error if `object` holds no array.
Payload encode_for(Purpose purpose, nb::handle object, const EncodeOptions& options);

}  // namespace baton::python
