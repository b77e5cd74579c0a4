#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "baton/detail/layout.hpp"
#include "baton/detail/storage.hpp"
#include "baton/device.hpp"
#include "baton/dtype.hpp"
#include "baton/result.hpp"
#include "baton/shape.hpp"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace baton {

class TensorMut;

namespace detail {

struct TensorAccess;

/// Whether what a copy reads may change once the call has returned. If not, a copy to a GPU need
/// not have finished by then.
enum class Source : std::uint8_t { may_change, stable };

/// What `TensorMut`, `Tensor` and `SharedTensor` have in common. Their users call these members; a
/// parameter of this type takes any of the three.
class TensorBase {
 public:
  [[nodiscard]] DType dtype() const noexcept { return layout_.dtype(); }
  [[nodiscard]] std::size_t rank() const noexcept { return layout_.rank(); }
  /// Like `strides()`, valid until this handle is moved or destroyed.
  [[nodiscard]] Shape shape() const noexcept { return layout_.shape(); }
  /// In elements. A stride may be zero or negative.
  [[nodiscard]] Shape strides() const noexcept { return layout_.strides(); }
  /// How many elements lie between the start of the storage and `data()`.
  [[nodiscard]] std::int64_t offset() const noexcept { return layout_.offset(); }
  [[nodiscard]] std::int64_t numel() const noexcept { return layout_.numel(); }
  /// `numel()` times the size of an element.
  [[nodiscard]] std::uint64_t nbytes() const noexcept { return layout_.nbytes(); }
  [[nodiscard]] bool is_contiguous() const noexcept { return layout_.is_contiguous(); }
  [[nodiscard]] Device device() const noexcept { return storage_ ? storage_->device() : cpu(); }

  /// True if both are views of one allocation. A tensor without elements has none.
  [[nodiscard]] bool same_storage(const TensorBase& other) const noexcept {
    return numel() != 0 && other.numel() != 0 && storage_->data() == other.storage_->data();
  }

  /// A contiguous copy on the same device, allocated where this tensor's copies go: in its node's
  /// pool, or on the heap. Waits for room and fails as allocating there does.
  [[nodiscard]] Result<TensorMut> clone() const;

 protected:
  enum class Access : std::uint8_t { read_only, writable };

  TensorBase() = default;
  TensorBase(StorageRef&& storage, Layout&& layout) noexcept
      : storage_(std::move(storage)), layout_(std::move(layout)) {}
  TensorBase(const TensorBase&) = default;
  TensorBase(TensorBase&&) noexcept = default;
  TensorBase& operator=(const TensorBase&) = default;
  TensorBase& operator=(TensorBase&&) noexcept = default;
  ~TensorBase() = default;

  [[nodiscard]] void* address() const noexcept {
    return numel() != 0 ? storage_->data() + offset() * layout_.element_size() : nullptr;
  }

  [[nodiscard]] bool is_on_host() const noexcept { return device().kind == DeviceKind::cpu; }

  /// The address, for work that is about to begin.
  [[nodiscard]] void* use(Access access) const noexcept {
    if (!is_on_host()) [[unlikely]] {
      storage_->use(access == Access::writable);
    }
    return address();
  }

  template <class T>
  [[nodiscard]] Result<std::span<T>> elements() const {
    if (dtype() != dtype_of<T> || !is_contiguous() || !is_on_host()) [[unlikely]] {
      return no_span_of(dtype_of<T>);
    }
    return std::span(static_cast<T*>(address()), static_cast<std::size_t>(numel()));
  }

  template <class Byte>
  [[nodiscard]] Result<std::span<Byte>> raw_bytes() const {
    if (!is_contiguous() || !is_on_host()) [[unlikely]] {
      return no_span_of(dtype());
    }
    return std::span(static_cast<Byte*>(address()), nbytes());
  }

  template <class T>
  [[nodiscard]] Result<T*> element(Shape index) const {
    return static_cast<T*>(BATON_TRY(locate(dtype_of<T>, index)));
  }

  /// Another handle to the storage, if `layout` is no error.
  template <class Kind>
  [[nodiscard]] Result<Kind> view(Result<Layout> layout) const;
  template <class Kind>
  [[nodiscard]] Result<std::vector<Kind>> views(Result<std::vector<Layout>> layouts) const;

  [[nodiscard]] Result<TensorMut> copy_to(Device device, Source source) const;

  [[nodiscard]] DLManagedTensor* export_legacy(Access access) const;
  [[nodiscard]] DLManagedTensorVersioned* export_versioned(Access access) const;

  [[nodiscard]] const Layout& layout() const noexcept { return layout_; }

 private:
  friend TensorAccess;

  [[nodiscard, gnu::cold]] Error no_span_of(DType wanted) const;
  [[nodiscard]] Result<void*> locate(DType wanted, Shape index) const;

  StorageRef storage_;
  Layout layout_;
};

inline std::string describe_type(const TensorBase& tensor) {
  return describe_type(tensor.dtype(), tensor.shape());
}

/// Writes the dtype, the shape and any GPU: "f32[2, 3]", "f32[2, 3] on cuda:0".
std::ostream& operator<<(std::ostream& out, const TensorBase& tensor);

}  // namespace detail
}  // namespace baton
