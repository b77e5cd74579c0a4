#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "baton/detail/tensor_base.hpp"

// The three kinds of tensor. baton/detail/tensor_base.hpp has the members that all three share:
// `dtype`, `shape`, `strides`, `numel`, `nbytes`, `device`, `same_storage`, `clone` and the like.
// Default-constructed or moved from, each is an `f32[0]` that holds no memory.
//
//     baton::TensorMut image = node.tensor<float>({2, 3}).unwrap();  // One owner, who may write.
//     std::ranges::fill(image.span<float>().unwrap(), 1.0F);
//     baton::Tensor frozen = std::move(image).freeze();  // Any number of readers.
//     baton::Tensor row = frozen.select(0, 1).unwrap();  // A view, not a copy.
//     assert(row.numel() == 3 && row.same_storage(frozen));

namespace baton {

class Tensor;
class SharedTensor;

/// A `const AnyTensor&` takes any of the three kinds, and has the members that they share.
using AnyTensor = detail::TensorBase;

namespace detail {

/// The members of `Tensor` and `SharedTensor`, the kinds that may have many handles.
///
/// A view shares the storage and copies nothing. A negative `dim` or index counts from the end. A
/// view that does not exist fails with `invalid_argument`.
template <class Kind, bool kWritable>
class CopyableTensor : public TensorBase {
  template <class T>
  using Held = std::conditional_t<kWritable, T, const T>;
  static constexpr Access kAccess = kWritable ? Access::writable : Access::read_only;

 public:
  /// The elements, valid while this handle lives. Fails with `type_mismatch` unless the dtype is
  /// `T`'s, and with `invalid_argument` unless the tensor is contiguous and on the host.
  template <Element T>
  [[nodiscard]] Result<std::span<Held<T>>> span() const& {
    return elements<Held<T>>();
  }
  template <Element T>
  void span() const&& = delete;  // The span would outlive the tensor: name the tensor first.

  /// As `span`, for any dtype.
  [[nodiscard]] Result<std::span<Held<std::byte>>> bytes() const& {
    return raw_bytes<Held<std::byte>>();
  }
  void bytes() const&& = delete;

  /// One element, whatever the strides. Fails on a wrong type, an index out of range or a GPU.
  template <Element T>
  [[nodiscard]] Result<Held<T>*> at(Shape index) const& {
    return element<Held<T>>(index);
  }
  template <Element T>
  void at(Shape index) const&& = delete;

  /// The element whose indices are all zero, or null if there are no elements. On a GPU the pointer
  /// is for work on the current stream, which first waits for the other streams that have used the
  /// tensor. Sending and dropping the tensor then wait for that stream.
  [[nodiscard]] Held<void>* data() const noexcept { return use(kAccess); }

  /// Every `step`th index of `dim` from `start` up to `stop`. As in Python, the bounds are clamped.
  /// `step` must be positive.
  [[nodiscard]] Result<Kind> slice(int dim, std::int64_t start, std::int64_t stop,
                                   std::int64_t step = 1) const {
    return view<Kind>(layout().slice(dim, start, stop, step));
  }
  /// One index of `dim`, which is removed.
  [[nodiscard]] Result<Kind> select(int dim, std::int64_t index) const {
    return view<Kind>(layout().select(dim, index));
  }
  [[nodiscard]] Result<Kind> transpose(int first, int second) const {
    return view<Kind>(layout().transpose(first, second));
  }
  /// Dimension `i` of the view is dimension `order[i]` of this tensor.
  [[nodiscard]] Result<Kind> permute(Shape order) const {
    return view<Kind>(layout().permute(order));
  }
  /// The same elements in the same order. One extent may be -1, to be inferred. Fails if that takes
  /// a copy: call `contiguous` first.
  [[nodiscard]] Result<Kind> reshape(Shape shape) const {
    return view<Kind>(layout().reshape(shape));
  }
  /// Repeats dimensions of extent 1, and adds new ones in front. An extent of -1 keeps the old one.
  [[nodiscard]] Result<Kind> expand(Shape shape) const {
    return view<Kind>(layout().expand(shape));
  }
  /// Splits `dim` into pieces of `ceil(extent / count)`. As in PyTorch, the last may be smaller and
  /// there may be fewer than `count`, which is from 1 to 2^20.
  [[nodiscard]] Result<std::vector<Kind>> chunk(std::int64_t count, int dim = 0) const {
    return views<Kind>(layout().chunk(count, dim));
  }

  /// This tensor if it is contiguous, or else a copy, which fails as `clone` does.
  [[nodiscard]] Result<Kind> contiguous() const;
  /// This tensor if it is on `device`, or else a contiguous copy there, ordered on the current
  /// streams of both devices. A copy to the host waits for that. Fails as `clone` does, and with
  /// `unsupported` if there is no such device.
  [[nodiscard]] Result<Kind> to(Device device) const;

  /// Succeeds, without a copy, when this is known to be the only handle anywhere and no two indices
  /// name one element. Otherwise fails with `invalid_argument` and leaves this tensor as it was.
  Result<TensorMut> try_into_mut() &&;
  /// As `try_into_mut`, but copies when it must. If `clone` fails, this tensor is left as it was.
  Result<TensorMut> into_mut() &&;

  /// A handle for another library, which keeps the memory alive until its deleter is called. This
  /// struct cannot say that a `Tensor` is read-only: the receiver must not write to one.
  [[nodiscard("its deleter must be called")]] DLManagedTensor* to_dlpack() const {
    return export_legacy(kAccess);
  }
  /// The same for DLPack 1, in which a `Tensor` carries the read-only flag.
  [[nodiscard("its deleter must be called")]] DLManagedTensorVersioned* to_dlpack_versioned()
      const {
    return export_versioned(kAccess);
  }

 private:
  friend Kind;
  using TensorBase::TensorBase;
  CopyableTensor() = default;
};

}  // namespace detail

/// A tensor that nobody can change. It is cheap to copy, and safe to read from any thread.
class Tensor : public detail::CopyableTensor<Tensor, false> {
 public:
  Tensor() = default;

 private:
  friend detail::TensorAccess;
  Tensor(detail::StorageRef&& storage, detail::Layout&& layout) noexcept
      : CopyableTensor(std::move(storage), std::move(layout)) {}
};

/// A tensor that every holder may write, seeing the others' writes. Ordering them is up to you.
class SharedTensor : public detail::CopyableTensor<SharedTensor, true> {
 public:
  SharedTensor() = default;

 private:
  friend detail::TensorAccess;
  SharedTensor(detail::StorageRef&& storage, detail::Layout&& layout) noexcept
      : CopyableTensor(std::move(storage), std::move(layout)) {}
};

/// The only handle to its elements, and so free to write them.
///
/// Members without a comment are as for `Tensor`. Those marked `&&` consume the tensor and end its
/// spans; when one fails, the tensor is left as it was. There is no `expand`, which would give one
/// element several indices.
class TensorMut : public detail::TensorBase {
 public:
  TensorMut() = default;
  TensorMut(TensorMut&&) noexcept = default;
  TensorMut& operator=(TensorMut&&) noexcept = default;
  TensorMut(const TensorMut&) = delete;  // It has one owner: move, `freeze` or `clone` it.
  TensorMut& operator=(const TensorMut&) = delete;
  ~TensorMut() = default;

  /// Uninitialised memory from this process's heap, which is copied if it is sent to another
  /// process. Fails with `invalid_argument` on a bad shape and `exhausted` if there is no memory.
  static Result<TensorMut> on_heap(DType dtype, Shape shape);
  template <Element T>
  static Result<TensorMut> on_heap(Shape shape) {
    return on_heap(dtype_of<T>, shape);
  }

  template <Element T>
  Result<std::span<T>> span() & {
    return elements<T>();
  }
  template <Element T>
  [[nodiscard]] Result<std::span<const T>> span() const& {
    return elements<const T>();
  }
  template <Element T>
  void span() const&& = delete;  // The span would outlive the tensor: name the tensor first.

  Result<std::span<std::byte>> bytes() & { return raw_bytes<std::byte>(); }
  [[nodiscard]] Result<std::span<const std::byte>> bytes() const& {
    return raw_bytes<const std::byte>();
  }
  void bytes() const&& = delete;

  template <Element T>
  Result<T*> at(Shape index) & {
    return element<T>(index);
  }
  template <Element T>
  [[nodiscard]] Result<const T*> at(Shape index) const& {
    return element<const T>(index);
  }
  template <Element T>
  void at(Shape index) const&& = delete;

  [[nodiscard]] void* data() noexcept { return use(Access::writable); }
  [[nodiscard]] const void* data() const noexcept { return use(Access::read_only); }

  /// Gives up writing, so that the tensor can have many readers.
  [[nodiscard]] Tensor freeze() && noexcept;
  /// Gives up being the only writer.
  [[nodiscard]] SharedTensor share() && noexcept;

  Result<TensorMut> slice(int dim, std::int64_t start, std::int64_t stop, std::int64_t step = 1) &&;
  Result<TensorMut> select(int dim, std::int64_t index) &&;
  Result<TensorMut> transpose(int first, int second) &&;
  Result<TensorMut> permute(Shape order) &&;
  Result<TensorMut> reshape(Shape shape) &&;
  /// The pieces share a storage but no element, so each may be written by a thread of its own.
  Result<std::vector<TensorMut>> chunk(std::int64_t count, int dim = 0) &&;

  Result<TensorMut> contiguous() &&;
  Result<TensorMut> to(Device device) &&;

  [[nodiscard("its deleter must be called")]] DLManagedTensor* to_dlpack() &&;
  [[nodiscard("its deleter must be called")]] DLManagedTensorVersioned* to_dlpack_versioned() &&;

 private:
  friend detail::TensorAccess;
  TensorMut(detail::StorageRef&& storage, detail::Layout&& layout) noexcept
      : TensorBase(std::move(storage), std::move(layout)) {}

  Result<TensorMut> into_view(Result<detail::Layout> layout);
};

namespace detail {

/// How the layers above take tensors apart and put them together.
struct TensorAccess {
  /// For a tensor without elements: null, or on a GPU a storage of no bytes.
  static const StorageRef& storage(const TensorBase& tensor) noexcept { return tensor.storage_; }
  static const Layout& layout(const TensorBase& tensor) noexcept { return tensor.layout_; }

  /// `layout` must lie within `storage`, and for a `TensorMut` must not overlap itself.
  template <class Kind>
  static Kind make(StorageRef storage, Layout layout) noexcept {
    if (layout.numel() == 0 && storage) storage = storage->vacancy();
    return Kind(std::move(storage), std::move(layout));
  }

  /// A row-major tensor at the start of what `storage_for(layout)` gives, which is a
  /// `Result<StorageRef>`. It is built where it is returned, since a layout is slow to move.
  template <class Kind>
  static Result<Kind> make_contiguous(DType dtype, Shape shape, auto storage_for) {
    Result<Kind> made = Kind();
    TensorBase& tensor = *made;
    if (auto laid_out = tensor.layout_.become_contiguous(dtype, shape); !laid_out) [[unlikely]] {
      made = std::move(laid_out).error();
    } else if (Result<StorageRef> storage = storage_for(tensor.layout_); !storage) [[unlikely]] {
      made = std::move(storage).error();
    } else {
      tensor.storage_ =
          tensor.numel() == 0 && *storage ? (*storage)->vacancy() : *std::move(storage);
    }
    return made;
  }

  /// The same handle as another kind. It leaves `tensor` empty.
  template <class Kind>
  static Kind convert(TensorBase& tensor) noexcept {
    return Kind(std::move(tensor.storage_), std::move(tensor.layout_));
  }

  /// The handle alone. It leaves `tensor` empty.
  static StorageRef take_storage(TensorBase& tensor) noexcept {
    tensor.layout_ = {};
    return std::move(tensor.storage_);
  }
};

/// A contiguous, uninitialised tensor. One without elements takes nothing from the pool.
template <std::derived_from<Pool> AnyPool>
Result<TensorMut> allocate_tensor(AnyPool& pool, DType dtype, Shape shape, Device device = cpu()) {
  return TensorAccess::make_contiguous<TensorMut>(dtype, shape,
                                                  [&](const Layout& layout) -> Result<StorageRef> {
                                                    if (layout.numel() == 0 && device == cpu())
                                                      return StorageRef();
                                                    return pool.allocate(layout.nbytes(), device);
                                                  });
}

/// A contiguous copy of `tensor` on `device`, which is counted in the pool's stats.
Result<TensorMut> copy_into(Pool& pool, const TensorBase& tensor, Device device = cpu(),
                            Source source = Source::may_change);

/// Copies the elements that `layout` picks from `storage` to `out`, in row-major order.
void gather(const std::byte* storage, const Layout& layout, std::byte* out);

}  // namespace detail

inline Tensor TensorMut::freeze() && noexcept {
  return detail::TensorAccess::convert<Tensor>(*this);
}

inline SharedTensor TensorMut::share() && noexcept {
  return detail::TensorAccess::convert<SharedTensor>(*this);
}

}  // namespace baton
