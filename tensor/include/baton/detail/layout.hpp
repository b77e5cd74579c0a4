#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "baton/dtype.hpp"
#include "baton/result.hpp"
#include "baton/shape.hpp"

namespace baton::detail {

/// Where each element of a tensor lies in its storage. Strides and the offset count elements, and a
/// stride may be zero or negative.
///
/// Once a layout exists nothing about it can overflow: every element's position, and the product of
/// the extents other than zero, fit an `int64_t` when counted in bytes. One without elements is
/// always contiguous, at offset 0.
class Layout {
 public:
  static constexpr std::size_t kInlineRank = 5;
  static constexpr std::int64_t kMaxChunks = 1 << 20;

  /// `f32[0]`, which is also what a move leaves behind.
  Layout() noexcept : fixed_(kEmpty) {}
  Layout(const Layout& other) : fixed_(other.fixed_) {
    if (other.spilled_) [[unlikely]] {
      spilled_ = std::make_unique<SpilledDims>(*other.spilled_);
    }
  }
  Layout(Layout&& other) noexcept : fixed_(other.fixed_), spilled_(std::move(other.spilled_)) {
    other.become_empty();
  }
  Layout& operator=(const Layout& other) {
    if (this != &other) *this = Layout(other);
    return *this;
  }
  Layout& operator=(Layout&& other) noexcept {
    if (this != &other) {
      fixed_ = other.fixed_;
      spilled_ = std::move(other.spilled_);
      other.become_empty();
    }
    return *this;
  }
  ~Layout() = default;

  /// Row-major, at offset 0. Fails with `invalid_argument` on an unknown dtype, too many
  /// dimensions, a negative extent or a size past 2^63 - 1 bytes.
  static Result<Layout> contiguous(DType dtype, Shape shape);

  /// The same in place, for a layout that is `f32[0]`. After a failure it may only be destroyed.
  Result<void> become_contiguous(DType dtype, Shape shape) {
    const std::size_t rank = shape.size();
    auto bytes = static_cast<std::int64_t>(size_of(dtype));
    if (bytes == 0 || rank > kMaxRank) return unrepresentable(dtype, shape);
    if (rank > kInlineRank) [[unlikely]] {
      spilled_ = std::make_unique<SpilledDims>();
    }
    std::int64_t* const dims = rank > kInlineRank ? spilled_->data() : fixed_.dims.data();
    fixed_.rank = static_cast<std::uint32_t>(rank);
    fixed_.element_size = static_cast<std::uint16_t>(bytes);
    fixed_.dtype = dtype;
    std::int64_t packed = 1;
    bool is_empty = false;
    for (std::size_t dim = rank; dim-- > 0;) {
      const std::int64_t extent = dims[dim] = shape[dim];
      dims[rank + dim] = packed;
      if (extent == 0) [[unlikely]] {
        is_empty = true;
        continue;
      }
      if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
        return unrepresentable(dtype, shape);
      }
      packed *= extent;
    }
    fixed_.numel = is_empty ? 0 : packed;
    return {};
  }

  /// Trusts none of its arguments: fails as `contiguous` does, and unless every element lies within
  /// `storage_bytes`.
  static Result<Layout> strided(DType dtype, Shape shape, Shape strides, std::int64_t offset,
                                std::uint64_t storage_bytes);

  /// As `strided`, at the offset that puts the lowest element at the start of the storage.
  static Result<Layout> spanning(DType dtype, Shape shape, Shape strides);

  [[nodiscard]] DType dtype() const noexcept { return fixed_.dtype; }
  [[nodiscard]] std::size_t rank() const noexcept { return fixed_.rank; }
  [[nodiscard]] Shape shape() const noexcept { return std::span(dims(), rank()); }
  [[nodiscard]] Shape strides() const noexcept { return std::span(dims() + rank(), rank()); }
  [[nodiscard]] std::int64_t offset() const noexcept { return fixed_.offset; }
  [[nodiscard]] std::int64_t numel() const noexcept { return fixed_.numel; }
  [[nodiscard]] std::size_t element_size() const noexcept { return fixed_.element_size; }
  /// The size of a contiguous copy.
  [[nodiscard]] std::uint64_t nbytes() const noexcept { return numel() * element_size(); }
  [[nodiscard]] bool is_contiguous() const noexcept { return fixed_.is_contiguous; }

  /// The size of the smallest storage that holds every element.
  [[nodiscard]] std::uint64_t storage_bytes() const noexcept;

  /// False only if no two indices name the same element. It errs only on dimensions that
  /// interleave, which no view of a contiguous layout has.
  [[nodiscard]] bool may_overlap() const;

  /// The position in the storage of the element at `index`. Fails if there is none.
  [[nodiscard]] Result<std::int64_t> locate(Shape index) const;

  // The views, described in baton/tensor.hpp.
  [[nodiscard]] Result<Layout> slice(int dim, std::int64_t start, std::int64_t stop,
                                     std::int64_t step) const;
  [[nodiscard]] Result<Layout> select(int dim, std::int64_t index) const;
  [[nodiscard]] Result<Layout> transpose(int first, int second) const;
  [[nodiscard]] Result<Layout> permute(Shape order) const;
  [[nodiscard]] Result<Layout> reshape(Shape wanted) const;
  [[nodiscard]] Result<Layout> expand(Shape wanted) const;
  [[nodiscard]] Result<std::vector<Layout>> chunk(std::int64_t count, int dim) const;

 private:
  // Both hold the extents, and then the strides.
  using InlineDims = std::array<std::int64_t, 2 * kInlineRank>;
  using SpilledDims = std::array<std::int64_t, 2 * kMaxRank>;

  /// Trivially copyable and without padding, so that a move is a few wide loads and stores.
  struct Fixed {
    InlineDims dims;
    std::int64_t offset;
    std::int64_t numel;
    std::uint32_t rank;
    std::uint16_t element_size;
    DType dtype;
    bool is_contiguous;
  };

  // The unused dims are not zero, because GCC would clear them with `rep stos`, which is slow.
  static constexpr Fixed kEmpty = {.dims = {0, 1, 1, 1, 1, 1, 1, 1, 1, 1},
                                   .offset = 0,
                                   .numel = 0,
                                   .rank = 1,
                                   .element_size = sizeof(float),
                                   .dtype = DType::f32,
                                   .is_contiguous = true};

  /// As `kEmpty`, but for the dims that it does not use.
  void become_empty() noexcept {
    fixed_.dims[0] = kEmpty.dims[0];
    fixed_.dims[1] = kEmpty.dims[1];
    fixed_.offset = kEmpty.offset;
    fixed_.numel = kEmpty.numel;
    fixed_.rank = kEmpty.rank;
    fixed_.element_size = kEmpty.element_size;
    fixed_.dtype = kEmpty.dtype;
    fixed_.is_contiguous = kEmpty.is_contiguous;
  }

  /// Checks what `contiguous` promises to.
  static bool is_representable(DType dtype, Shape shape) noexcept;
  [[gnu::cold, gnu::noinline]] static Error unrepresentable(DType dtype, Shape shape);

  /// Trusts its arguments. No `strides` means row-major.
  static Result<Layout> make(DType dtype, Shape shape, Shape strides, std::int64_t offset);
  [[nodiscard]] Result<Layout> view(Shape shape, Shape strides, std::int64_t offset) const {
    return make(dtype(), shape, strides, offset);
  }

  [[nodiscard]] const std::int64_t* dims() const noexcept {
    return spilled_ ? spilled_->data() : fixed_.dims.data();
  }

  Fixed fixed_;
  std::unique_ptr<SpilledDims> spilled_;
};

/// "f32[2, 3]".
std::string describe_type(DType dtype, Shape shape);

/// The shape of `count` tensors of the shape `row`, stacked.
std::vector<std::int64_t> shape_of_rows(std::int64_t count, Shape row);

}  // namespace baton::detail
