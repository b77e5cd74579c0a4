#include "python/src/payload_arrays.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <unordered_map>
#include <utility>

#include "python/src/tensor_gpu.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch_files.hpp"
#include "serialization/src/compact_forms.hpp"

namespace baton::python {
namespace {

/// A payload that is too large for a ring is copied several times, which for a larger array than
/// this costs more than a block. So those go only into a small one.
constexpr std::size_t kAlwaysInlineBytes = 256;
constexpr std::size_t kSmallPayloadBytes = 8 << 10;

std::size_t most_inline_bytes(const detail::Writer& writer) {
  const bool is_small = writer.table().payload.size() <= kSmallPayloadBytes;
  return is_small ? detail::kMaxInlineTensorBytes : kAlwaysInlineBytes;
}

}  // namespace

void OutgoingArrays::add(const detail::Writer& writer, Array&& array, std::string_view form,
                         nb::handle object, nb::handle described) {
  Leaf& leaf = leaves_.emplace_back(std::move(array), writer);
  leaf.tag.is_read_only = leaf.is_read_only;
  if (!form.empty()) leaf.tag.form = form;
  leaf.object = nb::borrow(object);
  leaf.described = nb::borrow(described);
}

bool OutgoingArrays::can_be_aligned() {
  if (std::ranges::all_of(leaves_, &Array::is_aligned)) return true;
  std::vector<Array*> arrays;
  for (Leaf& leaf : leaves_) {
    if (leaf.layout.numel() != 0) arrays.push_back(&leaf);
    if (leaf.is_aligned()) continue;
    const StorageRef found = Holding::find(leaf.extent);
    const bool is_shared = found && Holding::from(found).rights() == Rights::shared;
    if (is_shared || leaf.device != cpu()) return false;
  }
  return can_align(arrays);
}

void OutgoingArrays::settle(Purpose purpose, const EncodeOptions& options,
                            std::size_t inline_bytes) {
  if (leaves_.size() > 1) mark_repeats();
  std::ranges::sort(given_);
  std::size_t room = inline_bytes;
  Arrays copied;
  detail::SmallVector<Leaf*, 8> as_pickled;
  for (Leaf& leaf : leaves_) {
    if (lend(leaf, purpose, options)) continue;
    leaf.is_stored = options.is_stored;
    if (options.share_torch && is_ndarray(leaf.object) && !leaf.is_frozen) {
      leaf.tag.is_read_only = false;
      if (!write_inline(leaf, options.fan_out, room)) as_pickled.push_back(&leaf);
    } else {
      copied.push_back(&leaf);
    }
  }
  if (!as_pickled.empty()) copy_as_pickled(as_pickled, purpose, options);
  if (copied.size() > 1) include_owners(copied);
  write_lone_inline(copied, options.fan_out, room);
  if (room != inline_bytes) count_snapshot(inline_bytes - room);
  if (!copied.empty()) {
    take_snapshots(copied, options.timeout,
                   [&](std::span<Array* const> views) { grant(views, purpose, options.fan_out); });
  }
  for (Leaf& leaf : leaves_) {
    if (leaf.is_shared_by_torch && purpose == Purpose::send && !options.is_stored) {
      leaf.tag.shared_file = name_shared_file(leaf.object, leaf.block);
    }
    if (const auto place = leaf.is_inline ? std::nullopt : place_of(leaf)) {
      detail::write_tensor(*place, leaf.block.get(), leaf.layout, leaf.rights);
    }
  }
}

void OutgoingArrays::include_owners(const Arrays& arrays) {
  for (Array* array : arrays) {
    const nb::handle object = static_cast<Leaf*>(array)->object;
    if (is_ndarray(object)) array->owner.include(owner_of(object));
  }
}

bool OutgoingArrays::write_inline(Leaf& leaf, bool fan_out, std::size_t& room) {
  const std::size_t bytes = leaf.layout.nbytes();
  if (bytes > std::min(room, most_inline_bytes(leaf.writer)) || leaf.device != cpu() ||
      leaf.tag.identity != 0 || leaf.is_shared_by_torch || !detail::is_row_major(leaf.layout)) {
    return false;
  }
  grant(std::array<Array*, 1>{&leaf}, Purpose::send, fan_out);
  if (const auto place = place_of(leaf)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const std::span elements(reinterpret_cast<const std::byte*>(leaf.extent.start), bytes);
    detail::write_inline_tensor(*place, {leaf.layout.dtype(), leaf.layout.shape(), elements},
                                leaf.rights);
  }
  room -= bytes;
  leaf.is_inline = true;
  return true;
}

void OutgoingArrays::write_lone_inline(Arrays& arrays, bool fan_out, std::size_t& room) {
  std::ranges::sort(arrays, {}, [](const Array* array) { return array->owner.start; });
  Address covered = 0;
  std::size_t left = 0;
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    auto& leaf = static_cast<Leaf&>(*arrays[i]);
    const bool is_alone = covered <= leaf.owner.start &&
                          (i + 1 == arrays.size() || leaf.owner.end <= arrays[i + 1]->owner.start);
    covered = std::max(covered, leaf.owner.end);
    if (!is_alone || !write_inline(leaf, fan_out, room)) arrays[left++] = &leaf;
  }
  arrays.resize(left);
}

void OutgoingArrays::copy_as_pickled(std::span<Leaf*> leaves, Purpose purpose,
                                     const EncodeOptions& options) {
  std::unordered_map<std::uint32_t, const Leaf*> firsts;
  detail::SmallVector<Array*, 8> distinct;
  for (Leaf* leaf : leaves) {
    const std::uint32_t identity = leaf->tag.identity;
    if (identity == 0 || firsts.emplace(identity, leaf).second) distinct.push_back(leaf);
  }
  take_dense_copies(distinct, options.timeout);
  for (Leaf* leaf : leaves) {
    if (!leaf->block)
      static_cast<Array&>(*leaf) = static_cast<const Array&>(*firsts.at(leaf->tag.identity));
    grant(std::array<Array*, 1>{leaf}, purpose, options.fan_out);
  }
}

void OutgoingArrays::mark_repeats() {
  detail::SmallVector<Leaf*, 8> sorted;
  for (Leaf& leaf : leaves_) sorted.push_back(&leaf);
  std::ranges::sort(sorted, {}, [](const Leaf* leaf) { return leaf->object.ptr(); });
  std::uint32_t identities = 0;
  for (std::size_t i = 1; i < sorted.size(); ++i) {
    if (!sorted[i]->object.is(sorted[i - 1]->object)) continue;
    if (sorted[i - 1]->tag.identity == 0) sorted[i - 1]->tag.identity = ++identities;
    sorted[i]->tag.identity = identities;
  }
}

bool OutgoingArrays::lend(Leaf& leaf, Purpose purpose, const EncodeOptions& options) {
  const bool fan_out = options.fan_out;
  const std::array<Array*, 1> alone = {&leaf};
  if (leaf.layout.numel() == 0) {
    leaf.block = vacancy_on(leaf.device);
    grant(alone, purpose, fan_out);
    return true;
  }
  const StorageRef found = holding_of(leaf.object, leaf.extent);
  if (!found) return false;
  Holding& held = Holding::from(found);
  if (held.is_moved) {
    throw Error(ErrorKind::invalid_argument,
                "the array has been given away with baton.move, and its memory is the receiver's");
  }
  if (!leaf.is_aligned_from(held.address())) return false;
  if (leaf.device != cpu()) {  // The send, or the copy, comes after the work on the leaf's stream.
    const OnStream on_stream(leaf.device, leaf.stream);
    held.use(held.rights() != Rights::frozen);
  }

  if (purpose == Purpose::share && !held.try_share()) return false;
  if (held.rights() == Rights::unique) {
    const bool is_given = options.is_given_away || std::ranges::binary_search(given_, &held);
    if (!is_given || !held.can_lend(leaf.extent)) return false;
    grant(alone, purpose, fan_out);
  } else if (held.rights() == Rights::shared) {
    if (purpose == Purpose::freeze) return false;
    leaf.rights = Rights::shared;
  } else {
    leaf.is_frozen = true;
    const bool is_lent = held.can_lend(leaf.extent);
    leaf.tag.is_read_only = !is_lent;  // So that its copy is frozen too.
    if (!is_lent) return false;
    leaf.rights = Rights::frozen;
  }
  leaf.place_in_block_of(held);
  return true;
}

/// Sets the rights of all the views of a block that nobody else holds.
void OutgoingArrays::grant(std::span<Array* const> views, Purpose purpose, bool fan_out) {
  bool is_written = false;
  bool can_be_unique = !fan_out;
  for (const Array* view : views) {
    is_written = is_written || !static_cast<const Leaf*>(view)->tag.is_read_only;
    can_be_unique = can_be_unique && !view->layout.may_overlap();
  }
  for (Array* view : views) {
    auto& leaf = static_cast<Leaf&>(*view);
    if (purpose != Purpose::send || !is_written) {
      leaf.rights = purpose == Purpose::share ? Rights::shared : Rights::frozen;
      leaf.tag.is_read_only = false;
    } else if (!can_be_unique) {
      leaf.rights = Rights::frozen;
      leaf.tag.is_copied = true;
    }
  }
}

std::optional<detail::Writer> OutgoingArrays::place_of(const Leaf& leaf) {
  return leaf.tag.is_plain() ? leaf.writer : leaf.writer.alternative(leaf.tag.name());
}

}  // namespace baton::python
