#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

namespace baton::detail {

template <class Signature>
class UniqueFunction;

/// Owns a function object that may be move-only. One of up to `kInlineBytes` that moves without
/// throwing takes no allocation. It is empty once moved from, and must not be called when empty.
template <class R, class... Args>
class UniqueFunction<R(Args...)> {
 public:
  static constexpr std::size_t kInlineBytes = 56;

  UniqueFunction() = default;
  UniqueFunction(std::nullptr_t) noexcept {}

  template <class F, class Held = std::decay_t<F>>
    requires(!std::same_as<Held, UniqueFunction> && std::is_invocable_r_v<R, Held&, Args...>)
  UniqueFunction(F&& function) {
    if constexpr (sizeof(Held) <= kInlineBytes && alignof(Held) <= alignof(std::max_align_t) &&
                  std::is_nothrow_move_constructible_v<Held>) {
      emplace<Held>(std::forward<F>(function));
    } else {
      emplace<Boxed<Held>>(std::make_unique<Held>(std::forward<F>(function)));
    }
  }

  UniqueFunction(UniqueFunction&& other) noexcept { take(other); }
  UniqueFunction& operator=(UniqueFunction other) noexcept {
    reset();
    take(other);
    return *this;
  }
  ~UniqueFunction() { reset(); }

  explicit operator bool() const noexcept { return operations_ != nullptr; }

  R operator()(Args... args) const {
    return operations_->call(bytes_.data(), std::forward<Args>(args)...);
  }

 private:
  struct Operations {
    R (*call)(void* self, Args&&... args);
    void (*relocate)(void* self, void* to) noexcept;
    void (*destroy)(void* self) noexcept;
  };

  template <class F>
  struct Boxed {
    explicit Boxed(std::unique_ptr<F> boxed) : function(std::move(boxed)) {}
    R operator()(Args&&... args) {
      return static_cast<R>((*function)(std::forward<Args>(args)...));
    }

    std::unique_ptr<F> function;
  };

  template <class F>
  static F& held(void* self) noexcept {
    return *std::launder(static_cast<F*>(self));
  }

  template <class F>
  static constexpr Operations kOperations = {
      [](void* self, Args&&... args) -> R {
        return static_cast<R>(held<F>(self)(std::forward<Args>(args)...));
      },
      [](void* self, void* to) noexcept {
        std::construct_at(static_cast<F*>(to), std::move(held<F>(self)));
        std::destroy_at(&held<F>(self));
      },
      [](void* self) noexcept { std::destroy_at(&held<F>(self)); }};

  template <class F, class From>
  void emplace(From&& from) {
    std::construct_at(reinterpret_cast<F*>(bytes_.data()), std::forward<From>(from));
    operations_ = &kOperations<F>;
  }

  void take(UniqueFunction& other) noexcept {
    operations_ = std::exchange(other.operations_, nullptr);
    if (operations_ != nullptr) operations_->relocate(other.bytes_.data(), bytes_.data());
  }

  void reset() noexcept {
    if (const auto* operations = std::exchange(operations_, nullptr)) {
      operations->destroy(bytes_.data());
    }
  }

  alignas(std::max_align_t) mutable std::array<std::byte, kInlineBytes> bytes_;
  const Operations* operations_ = nullptr;
};

}  // namespace baton::detail
