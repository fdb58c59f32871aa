// Errors as values.
#pragma once

#include <rdmapool/detail/namespace.h>

#include <cassert>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace rdmapool {

// An errno value for programs, and a sentence with the cause and the remedy for people.
class Error {
 public:
  // `text` must outlive the error, as a literal does. Nothing is allocated.
  static Error fixed(int code, const char* text) noexcept { return {code, text, nullptr}; }

  Error(int code, std::string text)
      : code_(code), owned_(std::make_shared<const std::string>(std::move(text))) {}

  int code() const noexcept { return code_; }
  const char* message() const noexcept { return owned_ ? owned_->c_str() : fixed_; }

 private:
  Error(int code, const char* text, std::nullptr_t) noexcept : code_(code), fixed_(text) {}

  int code_;
  const char* fixed_ = "";
  std::shared_ptr<const std::string> owned_;
};

// A T, or the E that says why there is none. Test it before reading either.
template <class T, class E = Error>
class [[nodiscard]] Result {
 public:
  // NOLINTBEGIN(google-explicit-constructor): so that a function can return either.
  template <class U = T>
    requires(std::is_convertible_v<U &&, T> && !std::is_same_v<std::remove_cvref_t<U>, E> &&
             !std::is_same_v<std::remove_cvref_t<U>, Result>)
  Result(U&& value) : value_(std::forward<U>(value)), ok_(true) {}
  Result(E error) noexcept : error_(std::move(error)), ok_(false) {}
  // NOLINTEND(google-explicit-constructor)

  Result(Result&& other) noexcept { take(other); }
  Result& operator=(Result&& other) noexcept {
    if (this != &other) {
      destroy();
      take(other);
    }
    return *this;
  }
  ~Result() { destroy(); }

  bool ok() const noexcept { return ok_; }
  explicit operator bool() const noexcept { return ok_; }

  T& operator*() & noexcept { return *operator->(); }
  const T& operator*() const& noexcept { return *operator->(); }
  T&& operator*() && noexcept { return std::move(*operator->()); }
  T* operator->() noexcept {
    assert(ok_);
    return std::addressof(value_);
  }
  const T* operator->() const noexcept {
    assert(ok_);
    return std::addressof(value_);
  }

  const E& error() const noexcept {
    assert(!ok_);
    return error_;
  }

 private:
  void take(Result& other) noexcept {
    ok_ = other.ok_;
    if (ok_) {
      std::construct_at(std::addressof(value_), std::move(other.value_));
    } else {
      std::construct_at(std::addressof(error_), std::move(other.error_));
    }
  }

  void destroy() noexcept {
    if (ok_) {
      value_.~T();
    } else {
      error_.~E();
    }
  }

  union {
    T value_;  // NOLINT(readability-identifier-naming)
    E error_;  // NOLINT(readability-identifier-naming)
  };
  bool ok_;
};

template <class E>
class [[nodiscard]] Result<void, E> {
 public:
  Result() noexcept = default;
  Result(E error) noexcept : error_(std::move(error)) {}  // NOLINT(google-explicit-constructor)

  bool ok() const noexcept { return !error_; }
  explicit operator bool() const noexcept { return ok(); }

  const E& error() const noexcept {
    assert(!ok());
    return *error_;
  }

 private:
  std::optional<E> error_;
};

}  // namespace rdmapool
