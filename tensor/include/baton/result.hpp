#pragma once

#include <concepts>
#include <stdexcept>
#include <tl/expected.hpp>
#include <type_traits>
#include <utility>

#include "baton/error.hpp"

namespace baton {

template <class T, class E = Error>
class Result;

namespace detail {

template <class T>
inline constexpr bool kIsResult = false;
template <class T, class E>
inline constexpr bool kIsResult<Result<T, E>> = true;

/// The value of a `Result<void>`. `tl::expected<void>` would clear all the room for an error.
struct Success {};

/// The half of `Result` that is the same with and without a value.
template <class T, class E>
class ResultBase {
 public:
  [[nodiscard]] bool is_ok() const noexcept { return state_.has_value(); }
  [[nodiscard]] bool is_err() const noexcept { return !is_ok(); }
  /// As `is_ok`. For a `Result<bool>` it would read as the value, and does not compile.
  explicit operator bool() const noexcept {
    static_assert(!std::same_as<T, bool>, "A Result<bool> is no condition: use unwrap or is_ok.");
    return is_ok();
  }

  /// The error. Throws `std::logic_error` if there is none.
  [[nodiscard]] const E& error() const& { return checked_error(state_); }
  [[nodiscard]] E& error() & { return checked_error(state_); }
  [[nodiscard]] E error() && { return std::move(checked_error(state_)); }

 protected:
  template <class... Args>
  explicit ResultBase(std::in_place_t /*tag*/, Args&&... args)
      : state_(std::forward<Args>(args)...) {}

  void throw_if_error() const {
    if (is_err()) [[unlikely]] {
      throw_error();
    }
  }
  [[noreturn, gnu::cold, gnu::noinline]] void throw_error() const {
    if constexpr (std::convertible_to<const E&, Error>) {
      throw Error(state_.error());
    } else {
      throw E(state_.error());
    }
  }

  tl::expected<T, E>& state() noexcept { return state_; }
  [[nodiscard]] const tl::expected<T, E>& state() const noexcept { return state_; }

 private:
  static auto& checked_error(auto& state) {
    if (state.has_value()) throw std::logic_error("error() of a Result that holds no error");
    return state.error();
  }

  tl::expected<T, E> state_;
};

}  // namespace detail

/// A `T`, or the `E` that explains why there is none. Both convert to it implicitly.
template <class T, class E>
class [[nodiscard("it may hold an error")]] Result : public detail::ResultBase<T, E> {
  using Base = detail::ResultBase<T, E>;

 public:
  using value_type = T;

  template <class U = T>
    requires(!detail::kIsResult<std::remove_cvref_t<U>> && !std::convertible_to<U, E> &&
             std::convertible_to<U, T>)
  Result(U&& value) : Base(std::in_place, tl::in_place, std::forward<U>(value)) {}

  template <class F>
    requires(!detail::kIsResult<std::remove_cvref_t<F>> && std::convertible_to<F, E>)
  Result(F&& error) : Base(std::in_place, tl::unexpect, std::forward<F>(error)) {}

  /// The value. Throws the error if there is none, as do `*` and `->`.
  T& unwrap() & {
    this->throw_if_error();
    return *this->state();
  }
  [[nodiscard]] const T& unwrap() const& {
    this->throw_if_error();
    return *this->state();
  }
  T unwrap() && { return std::move(unwrap()); }

  [[nodiscard]] T unwrap_or(T fallback) && {
    return this->is_ok() ? std::move(*this->state()) : std::move(fallback);
  }

  T& operator*() & { return unwrap(); }
  const T& operator*() const& { return unwrap(); }
  T operator*() && { return std::move(unwrap()); }
  /// It cannot tell a temporary `Result`: keep no span or pointer that it gives from one.
  T* operator->() { return &unwrap(); }
  const T* operator->() const { return &unwrap(); }
};

/// Success, written `return {};`, or an `E`.
template <class E>
class [[nodiscard("it may hold an error")]] Result<void, E>
    : public detail::ResultBase<detail::Success, E> {
  using Base = detail::ResultBase<detail::Success, E>;

 public:
  using value_type = void;

  Result() : Base(std::in_place, tl::in_place) {}

  template <class F>
    requires(!detail::kIsResult<std::remove_cvref_t<F>> && std::convertible_to<F, E>)
  Result(F&& error) : Base(std::in_place, tl::unexpect, std::forward<F>(error)) {}

  /// Throws the error if there is one.
  void unwrap() const { this->throw_if_error(); }
};

}  // namespace baton

/// Rust's `?`: the value of a `Result`, or else returns its error from the enclosing function.
///
///     auto tensor = BATON_TRY(node.tensor<float>({2, 3}));
#define BATON_TRY(...) BATON_DETAIL_TRY(BATON_DETAIL_JOIN(baton_try_, __COUNTER__), __VA_ARGS__)

#define BATON_DETAIL_TRY(name, ...)                    \
  __extension__({                                      \
    auto name = (__VA_ARGS__);                         \
    if (name.is_err()) return std::move(name).error(); \
    std::move(name).unwrap();                          \
  })
#define BATON_DETAIL_JOIN(a, b) BATON_DETAIL_JOIN_EXPANDED(a, b)
#define BATON_DETAIL_JOIN_EXPANDED(a, b) a##b
