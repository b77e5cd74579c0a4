#pragma once

#include <gtest/gtest.h>

#include <baton/result.hpp>
#include <string_view>

namespace baton {

/// Succeeds if `result` is an error of `kind` whose message contains `words`.
template <class T, class E>
::testing::AssertionResult fails_with(const Result<T, E>& result, ErrorKind kind,
                                      std::string_view words) {
  if (result.is_ok()) return ::testing::AssertionFailure() << "it succeeded";
  const Error& error = result.error();
  if (error.kind() == kind && error.message().find(words) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "it failed with " << error.kind() << ": " << error;
}

}  // namespace baton
