#include <sys/syscall.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "actors/src/spawn/placement.hpp"
#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using PlacedProcess = baton::testing::Test;

std::string proc_file_of(pid_t pid, const std::string& name) {
  std::ostringstream text;
  text << std::ifstream("/proc/" + std::to_string(pid) + "/" + name).rdbuf();
  return text.str();
}

TEST_F(PlacedProcess, HasAllItsThreadsOnItsCoresAndLeavesItsParentAlone) {
  const auto own = detail::cores_of_thread(0);
  const SpawnOptions options{
      .cores = {own.back()}, .gpus = std::vector<std::uint32_t>{}, .math_threads = 3};
  const auto child = node().spawn_process<Puppet>(options).unwrap();
  const pid_t pid = pid_of(child);
  for (const auto& thread :
       std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/task")) {
    EXPECT_EQ(detail::cores_of_thread(std::stoi(thread.path().filename())), options.cores);
  }
  const auto environment = proc_file_of(pid, "environ");
  EXPECT_THAT(environment, HasSubstr(std::string("CUDA_VISIBLE_DEVICES=") + '\0'));
  EXPECT_THAT(environment, HasSubstr(std::string("OMP_NUM_THREADS=3") + '\0'));
  EXPECT_EQ(detail::cores_of_thread(0), own);
  EXPECT_TRUE(fails_with(node().spawn<Puppet>(options), ErrorKind::invalid_argument,
                         "`cores` is for an actor with a process of its own"));
  EXPECT_TRUE(fails_with(node().spawn_process<Puppet>(SpawnOptions{.cores = {9999}}),
                         ErrorKind::invalid_argument, "core 9999 is not among"));
}

TEST_F(PlacedProcess, HasItsPoolOnItsNumaNodeWhoeverTouchesThat) {
  unsigned numa_node = 0;
  if (::syscall(SYS_get_mempolicy, nullptr, nullptr, 0, nullptr, 0) != 0 ||
      ::syscall(SYS_getcpu, nullptr, &numa_node, nullptr) != 0) {
    GTEST_SKIP() << "this system has no memory policies";
  }
  const auto child = node().spawn_process<Puppet>(SpawnOptions{.numa_node = numa_node}).unwrap();
  const auto policy = "prefer:" + std::to_string(numa_node);
  EXPECT_THAT(proc_file_of(pid_of(child), "numa_maps"), HasSubstr(policy + " stack"));
  const auto own = proc_file_of(::getpid(), "numa_maps");
  EXPECT_THAT(own, HasSubstr(policy + " file=/memfd:"));
  EXPECT_THAT(own, ::testing::Not(HasSubstr(policy + " stack")));
}

}  // namespace
}  // namespace baton::test
