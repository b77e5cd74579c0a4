// A supervised actor's mail waits in its ref too, and no `Down` may pass what is there.

#include <gmock/gmock.h>
#include <unistd.h>

#include <baton/baton.hpp>
#include <baton/testing.hpp>
#include <csignal>
#include <numeric>
#include <thread>

#include "tests/supervision/monitoring_cast.hpp"

namespace baton::test {
namespace {

enum class Reporting : std::uint8_t { thread_stops, process_stops, process_dies };

class SupervisedMonitor : public baton::testing::Test,
                          public ::testing::WithParamInterface<std::tuple<bool, Reporting>> {
 protected:
  /// Has a reporter send that many numbers to the collector, which monitors it, and waits for its
  /// end.
  void report(int count) {
    const Reporting how = std::get<Reporting>(GetParam());
    const SpawnOptions options{.dedicated_thread = true};
    const bool dies = how == Reporting::process_dies;
    const auto reporter =
        (how == Reporting::thread_stops ? node().spawn<Reporter>(options, collector_, dies)
                                        : node().spawn_process<Reporter>(options, collector_, dies))
            .unwrap();
    collector_.ask(AnyRef(reporter)).get().unwrap();
    reporter.tell(count).unwrap();
    reporter.join().unwrap();
  }

  void expect_numbers_and_then_the_down(int count) {
    std::vector<int> wanted(count);
    std::iota(wanted.begin(), wanted.end(), 0);
    wanted.push_back(kDown);
    std::vector<int> seen;
    while (seen.size() < wanted.size()) {
      seen.push_back(written_.receiver.recv(std::chrono::seconds(30)).unwrap());
    }
    EXPECT_EQ(seen, wanted);
  }

  Channel<int> written_ = node().channel<int>(1000).unwrap();
  Supervisor supervisor_ = Supervisor::start(node()).unwrap();
  ChildOptions options_{.spawn = {.mailbox = 4, .dedicated_thread = true}};
  ActorRef<Collector> collector_ =
      (std::get<bool>(GetParam()) ? supervisor_.spawn_process<Collector>(options_, written_.sender)
                                  : supervisor_.spawn<Collector>(options_, written_.sender))
          .unwrap();
};

std::string name_of_case(const ::testing::TestParamInfo<std::tuple<bool, Reporting>>& each) {
  constexpr std::array kEnds{"ThreadStop", "ProcessStop", "ProcessDie"};
  return std::string(std::get<bool>(each.param) ? "ProcessSees" : "ThreadSees") +
         kEnds.at(static_cast<std::size_t>(std::get<Reporting>(each.param)));
}

INSTANTIATE_TEST_SUITE_P(Collector, SupervisedMonitor,
                         ::testing::Combine(::testing::Bool(),
                                            ::testing::Values(Reporting::thread_stops,
                                                              Reporting::process_stops,
                                                              Reporting::process_dies)),
                         name_of_case);

TEST_P(SupervisedMonitor, GetsTheDownAfterTheLastMessage) {
  for (const int count : {0, 1, 30}) {
    report(count);
    expect_numbers_and_then_the_down(count);
  }
}

TEST_P(SupervisedMonitor, GetsItThoughItIsDrainedMeanwhile) {
  report(30);
  collector_.drain();
  expect_numbers_and_then_the_down(30);
}

TEST_P(SupervisedMonitor, GetsItThoughItsSupervisorEndsMeanwhile) {
  report(30);
  supervisor_.drain();
  expect_numbers_and_then_the_down(30);
}

}  // namespace
}  // namespace baton::test
