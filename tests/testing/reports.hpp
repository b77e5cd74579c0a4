#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>

#include <functional>
#include <string>
#include <vector>

namespace baton::test {

using Reports = std::vector<::testing::TestPartResult>;

/// What `call` tells GoogleTest, which does not count against the calling test.
inline Reports reports_of(const std::function<void()>& call) {
  using Reporter = ::testing::ScopedFakeTestPartResultReporter;
  ::testing::TestPartResultArray results;
  {
    const Reporter reporter(Reporter::INTERCEPT_ONLY_CURRENT_THREAD, &results);
    call();
  }
  Reports reports;
  for (int index = 0; index < results.size(); ++index) {
    reports.push_back(results.GetTestPartResult(index));
  }
  return reports;
}

/// The text of the failures among them.
inline std::string failures_of(const std::function<void()>& call) {
  std::string text;
  for (const auto& report : reports_of(call)) {
    if (report.failed()) text += std::string(report.message()) + '\n';
  }
  return text;
}

}  // namespace baton::test
