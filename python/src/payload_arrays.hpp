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
  /// `described` is whatever keeps the elements alive.
  void add(const detail::Writer& writer, Array&& array, std::string_view form, nb::handle object,
           nb::handle described);
  /// Arrays in `holding` go without a copy.
  void give_away(const Holding& holding) { given_.push_back(&holding); }

  [[nodiscard]] bool empty() const noexcept { return leaves_.empty(); }

  /// Whether aligned copies can take the place of those that are unaligned. If not, they have to go
  /// as bytes, beside a pickle.
  [[nodiscard]] bool can_be_aligned();

  /// Writes them, and keeps the storages that they name. The elements of small ones go into the
  /// payload itself, up to `inline_bytes` in all.
  void settle(Purpose purpose, const EncodeOptions& options, std::size_t inline_bytes);

 private:
  struct Leaf : Array {
    Leaf(Array&& array, const detail::Writer& to) : Array(std::move(array)), writer(to) {}

    detail::Writer writer;
    ArrayTag tag;
    nb::object object;
    nb::object described;
    Rights rights = Rights::unique;
    bool is_frozen = false;  ///< As the sender has it.
    bool is_inline = false;
  };
  using Arrays = detail::SmallVector<Array*, 8>;

  void mark_repeats();
  /// False if the leaf has to be copied.
  bool lend(Leaf& leaf, Purpose purpose, const EncodeOptions& options);
  /// Writes `leaf` with its elements, if they are few and dense and `room` has enough for them.
  static bool write_inline(Leaf& leaf, bool fan_out, std::size_t& room);
  /// Does so for those of `arrays` that overlap no other, and leaves the rest there.
  static void write_lone_inline(Arrays& arrays, bool fan_out, std::size_t& room);
  static void include_owners(const Arrays& arrays);
  /// As `multiprocessing` gives NumPy's arrays: each is writable, dense, and apart from the others.
  static void copy_as_pickled(std::span<Leaf*> leaves, Purpose purpose,
                              const EncodeOptions& options);
  static void grant(std::span<Array* const> views, Purpose purpose, bool fan_out);
  /// Where the tensor of `leaf` goes, under its label if it has one.
  static std::optional<detail::Writer> place_of(const Leaf& leaf);

  detail::SmallVector<Leaf, 4> leaves_;
  std::vector<const Holding*> given_;
};

/// As `encode`. For another purpose than a send, it is an error if `object` holds no array.
Payload encode_for(Purpose purpose, nb::handle object, const EncodeOptions& options);

}  // namespace baton::python
