// What C++ actors write into a recording. tests/python/test_trace.py has the command and its file.

#include "actors/src/inspection/inspect_server.hpp"
#include "actors/src/inspection/watchers.hpp"
#include "tests/actors/cast.hpp"

namespace baton::test {
namespace {

using detail::tracing::TraceLog;
using TraceEvent = detail::tracing::Event;

class Tracing : public Placed {
 protected:
  /// Records the nodes of `pid`, until the test ends.
  void record(pid_t pid) {
    for (const auto& address : detail::InspectAddress::list().unwrap()) {
      if (address.pid != pid) continue;
      const auto& socket = sockets_.emplace_back(detail::Watchers::connect(address).unwrap());
      const detail::Watchers::Request request;
      const int memory = memory_.get();
      socket.send(std::as_bytes(std::span(&request, 1)), {&memory, 1}).unwrap();
      ASSERT_TRUE(socket.wait_readable(detail::Clock::now() + 30s));
    }
  }

  [[nodiscard]] TraceEvent last_event(TraceEvent::Kind kind) const {
    TraceEvent last;
    log_.read([&](const TraceEvent& event) { last = event.kind == kind ? event : last; });
    return last;
  }

 private:
  detail::Fd memory_ = detail::create_shared_memory("baton-trace", 1 << 20).unwrap();
  TraceLog log_ = TraceLog::create(memory_).unwrap();
  std::vector<detail::Socket> sockets_;
};
BATON_TEST_EVERY_PLACEMENT_ON_ONE_HOST(Tracing);

TEST_P(Tracing, HandlerHasItsMessagesNameAndTheFlowOfItsSend) {
  const auto puppet = spawn({.name = "traced"});
  record(pid_of(puppet));
  record(::getpid());
  puppet.ask(Recall{}).get().unwrap();

  const auto ask = last_event(TraceEvent::Kind::ask);
  const auto handler = last_event(TraceEvent::Kind::handler);
  EXPECT_EQ(ask.name, "traced");
  EXPECT_EQ(handler.track, "traced");
  EXPECT_EQ(handler.name, "Recall");
  EXPECT_NE(ask.fields.flow, 0);
  EXPECT_EQ(handler.fields.flow, ask.fields.flow);
  EXPECT_LE(ask.fields.begin, handler.fields.begin);
  EXPECT_EQ(last_event(TraceEvent::Kind::reply).fields.value, ask.fields.value);
}

TEST(MethodDurations, MiddleOfABucketIsWithinSevenPercent) {
  using detail::Durations;
  for (std::uint64_t length = 1; length < std::uint64_t{1} << 62; length += 1 + (length / 37)) {
    const auto bucket = Durations::bucket_of(length);
    ASSERT_LT(bucket, Durations::kBuckets);
    ASSERT_NEAR(static_cast<double>(Durations::middle_of(bucket)) / static_cast<double>(length), 1,
                0.07);
  }
}

}  // namespace
}  // namespace baton::test
