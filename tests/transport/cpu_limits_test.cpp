#include "transport/src/os/cpu_limits.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace baton::detail {
namespace {

/// A folder that stands for the root, with a /proc and a /sys.
class Quotas : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }
  [[nodiscard]] CpuLimits limits() const { return CpuLimits(root_); }

  static std::uint32_t cores_in_mask() {
    cpu_set_t mask;
    EXPECT_EQ(::sched_getaffinity(0, sizeof(mask), &mask), 0);
    return CPU_COUNT(&mask);
  }

  const CpuLimits::TimePoint start_ = std::chrono::steady_clock::now();

 private:
  std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / ("baton-quotas-" + std::to_string(::getpid()));
};

TEST_F(Quotas, WithNoneEveryCoreOfTheMaskCounts) {
  EXPECT_EQ(limits().cores(), cores_in_mask());

  write("proc/self/cgroup", "2:cpu:/a\nnonsense\n\n0::/a\n");
  write("sys/fs/cgroup/a/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/cpu.max", "50000 0\n");
  write("sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/a/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(limits().cores(), cores_in_mask());
  EXPECT_FALSE(limits().is_quota_scarce(start_));
}

TEST_F(Quotas, TightestOfTheAncestorsCounts) {
  write("proc/self/cgroup", "0::/pods/pod:1/box\n");
  write("sys/fs/cgroup/pods/pod:1/box/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pods/pod:1/cpu.max", "5000 20000\n");
  write("sys/fs/cgroup/pods/cpu.max", "400000 100000\n");
  EXPECT_EQ(limits().cores(), 1);
  EXPECT_TRUE(limits().is_quota_scarce(start_));
}

TEST_F(Quotas, OfVersion1CountInAContainerThatSeesItsCgroupAsTheRoot) {
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("proc/self/cgroup", "3:cpuset:/docker/a\n");
  EXPECT_FALSE(limits().is_quota_scarce(start_));

  write("proc/self/cgroup", "3:cpuset:/docker/a\n2:cpuacct,cpu:/docker/a\n");
  EXPECT_EQ(limits().cores(), 1);
  EXPECT_TRUE(limits().is_quota_scarce(start_));
}

TEST_F(Quotas, AreRoundedUpAndGiveNoMoreCoresThanTheMask) {
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "110000 100000\n");
  EXPECT_EQ(limits().cores(), std::min(cores_in_mask(), 2U));

  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(::sched_getcpu(), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(limits().cores(), 1);
  }).join();
}

TEST_F(Quotas, OfSeveralCoresAreScarceOnlyForAWhileAfterTheyRanOut) {
  using std::chrono::seconds;
  write("proc/self/cgroup", "0::/a\n");
  write("sys/fs/cgroup/cpu.max", "400000 100000\n");
  write("sys/fs/cgroup/cpu.stat", "nr_periods 50\nnr_throttled 7\n");
  auto four_cores = limits();
  write("sys/fs/cgroup/cpu.stat", "nr_periods 60\nnr_throttled 7\n");
  EXPECT_FALSE(four_cores.is_quota_scarce(start_));

  write("sys/fs/cgroup/cpu.stat", "nr_periods 70\nnr_throttled 8\n");
  EXPECT_FALSE(four_cores.is_quota_scarce(start_)) << "it has only just read the file";
  EXPECT_TRUE(four_cores.is_quota_scarce(start_ + seconds(1)));
  EXPECT_TRUE(four_cores.is_quota_scarce(start_ + seconds(2)));
  EXPECT_FALSE(four_cores.is_quota_scarce(start_ + seconds(4)));
}

}  // namespace
}  // namespace baton::detail
