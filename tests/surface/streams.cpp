#include <baton/generator.hpp>
#include <baton/stream.hpp>

#include "tests/surface/surface.hpp"

namespace surface {

struct Falling {
  using Accepts = baton::Messages<int>;

  static baton::Generator<int> handle(int from) {
    return [from]() mutable { return from > 0 ? std::optional(from--) : std::nullopt; };
  }
};

static_assert(std::ranges::input_range<baton::Stream<int>>);
static_assert(std::same_as<baton::Stream<int>::Iterator::value_type, int>);
static_assert(std::signed_integral<baton::Stream<int>::Iterator::difference_type>);

TEST_F(Surface, Streams) {
  const auto countdown = node().spawn<Falling>().unwrap();
  int sum = 0;
  for (const int item : countdown.stream(3)) sum += item;
  CHECK(sum == 6);

  const baton::Recipient<int, baton::Stream<int>> recipient = countdown;
  baton::Stream<int> stream = recipient.stream(5, 30s);
  CHECK(stream.ready().get().is_ok() && stream.fd().is_ok());
  CHECK(stream.next(30s).unwrap() == 5);
  baton::Stream<int>::Iterator at = stream.begin();
  at++;
  CHECK(*at == 3 && at != stream.end());
  stream.close();
  CHECK(!stream.next().unwrap());
}

}  // namespace surface
