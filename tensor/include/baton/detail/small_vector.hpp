#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

namespace baton::detail {

/// A vector that allocates only once it outgrows `N` elements. Moving one leaves it empty, and
/// invalidates pointers to its elements.
template <class T, std::size_t N>
class SmallVector {
  static_assert(N > 0);

 public:
  using value_type = T;
  using size_type = std::size_t;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept { data_ = own_buffer(); }  // NOLINT(*-prefer-member-initializer)
  explicit SmallVector(std::size_t size) : SmallVector() { resize(size); }
  explicit SmallVector(std::span<const T> values)
    requires std::is_copy_constructible_v<T>
      : SmallVector() {
    append(values);
  }
  SmallVector(std::initializer_list<T> values) : SmallVector() { append(values); }

  SmallVector(const SmallVector& other)
    requires std::is_copy_constructible_v<T>
      : SmallVector() {
    append(other);
  }
  SmallVector(SmallVector&& other) noexcept { take(other); }

  SmallVector& operator=(const SmallVector& other)
    requires std::is_copy_constructible_v<T>
  {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      destroy();
      take(other);
    }
    return *this;
  }

  ~SmallVector() { destroy(); }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

  [[nodiscard]] T* data() noexcept { return data_; }
  [[nodiscard]] const T* data() const noexcept { return data_; }
  [[nodiscard]] T* begin() noexcept { return data(); }
  [[nodiscard]] const T* begin() const noexcept { return data(); }
  [[nodiscard]] T* end() noexcept { return data() + size_; }
  [[nodiscard]] const T* end() const noexcept { return data() + size_; }
  T& operator[](std::size_t index) noexcept { return data()[index]; }
  const T& operator[](std::size_t index) const noexcept { return data()[index]; }
  [[nodiscard]] T& front() noexcept { return *begin(); }
  [[nodiscard]] const T& front() const noexcept { return *begin(); }
  [[nodiscard]] T& back() noexcept { return *(end() - 1); }
  [[nodiscard]] const T& back() const noexcept { return *(end() - 1); }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity()) [[unlikely]] {
      T value(std::forward<Args>(args)...);  // The arguments may be elements that growing moves.
      grow(size_ + 1);
      return construct_back(std::move(value));
    }
    return construct_back(std::forward<Args>(args)...);
  }
  void push_back(const T& value) { emplace_back(value); }
  void push_back(T&& value) { emplace_back(std::move(value)); }

  /// `values` must not be this vector's own.
  void append(std::span<const T> values) {
    reserve(size_ + values.size());
    for (const T& value : values) construct_back(value);
  }

  void pop_back() noexcept {
    --size_;
    std::destroy_at(end());
  }
  void clear() noexcept {
    std::destroy(begin(), end());
    size_ = 0;
  }
  void reserve(std::size_t wanted) {
    if (wanted > capacity()) grow(wanted);
  }
  void resize(std::size_t size) {
    reserve(size);
    while (size_ > size) pop_back();
    while (size_ < size) construct_back();
  }

 private:
  T* own_buffer() noexcept { return reinterpret_cast<T*>(buffer_.data()); }

  template <class... Args>
  T& construct_back(Args&&... args) {
    T* element = std::construct_at(end(), std::forward<Args>(args)...);
    ++size_;
    return *element;
  }

  [[gnu::noinline]] void grow(std::size_t wanted) {
    const std::size_t grown = wanted > 2 * capacity() ? wanted : 2 * capacity();
    T* heap = std::allocator<T>().allocate(grown);
    relocate(begin(), size_, heap);
    deallocate();
    data_ = heap;
    capacity_ = grown;
  }

  void take(SmallVector& other) noexcept {
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, N);
    data_ = std::exchange(other.data_, other.own_buffer());
    if (capacity_ != N) return;
    relocate(data_, size_, own_buffer());
    data_ = own_buffer();
  }

  static void relocate(T* from, std::size_t count, T* to) noexcept {
    static_assert(std::is_nothrow_move_constructible_v<T>);
    std::uninitialized_move_n(from, count, to);
    std::destroy_n(from, count);
  }

  void deallocate() noexcept {
    if (capacity_ != N) std::allocator<T>().deallocate(data_, capacity_);
  }
  void destroy() noexcept {
    std::destroy(begin(), end());
    deallocate();
  }

  T* data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = N;  // Larger once the elements are on the heap.
  alignas(T) std::array<std::byte, sizeof(T) * N> buffer_;
};

}  // namespace baton::detail
