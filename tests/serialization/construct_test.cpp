#include "baton/detail/construct.hpp"

#include <stdexcept>

#include "baton/detail/unique_function.hpp"
#include "baton/value.hpp"
#include "tests/serialization/encoded.hpp"

namespace baton::test {
namespace {

using detail::ConstructibleFromWire;
using detail::UniqueFunction;

struct Settings {
  int rate = 1;
};
BATON_MESSAGE(Settings, rate);

struct Plain {
  Settings settings;
  std::optional<std::string> name;
  double scale = 2;
};

struct Unsendable {
  int first;
  int second;
};

struct Outer {
  Unsendable inner;
};

class Worker {
 public:
  explicit Worker(int id) {
    if (id < 0) throw std::out_of_range("negative");
  }
  Worker(const std::string& name, Ticket ticket) : text(name), held(std::move(ticket)) {}
  Worker(std::optional<std::optional<int>> maybe, const std::variant<int>& only, Value&& value)
      : text(std::to_string(maybe.has_value()) + std::to_string(std::get<0>(only)) +
             std::move(value).to<std::string>().unwrap()) {}
  Worker(const Worker&) = delete;

  std::string text;
  std::optional<Ticket> held;
};

struct Owner {
  TensorMut tensor;
};

static_assert(ConstructibleFromWire<Plain, 0> && ConstructibleFromWire<Plain, 3>);
static_assert(!ConstructibleFromWire<Plain, 4> && !ConstructibleFromWire<Worker, 0>);
static_assert(!ConstructibleFromWire<Outer, 1> && !ConstructibleFromWire<Outer, 2>);

template <class... Args>
Encoded arguments(const Args&... args) {
  return Encoded([&](detail::Writer writer) { detail::write_arguments(writer, args...); });
}

template <class A, class... Args>
Result<std::unique_ptr<A>> construct(const Args&... args) {
  return detail::construct_from<A>(arguments(args...).reader());
}

TEST(Construct, AggregateTakesAsManyMembersAsAreGiven) {
  EXPECT_EQ(construct<Plain>().unwrap()->settings.rate, 1);
  const auto two = construct<Plain>(Settings{5}, "name").unwrap();
  EXPECT_EQ(two->settings.rate, 5);
  EXPECT_EQ(two->name, "name");
  EXPECT_EQ(two->scale, 2);
  const auto three = construct<Plain>(Settings{}, std::nullopt, 3).unwrap();
  EXPECT_EQ(three->name, std::nullopt);
  EXPECT_EQ(three->scale, 3);
}

TEST(Construct, ActorThatIsItselfAMessageIsBuiltFromItsMembers) {
  EXPECT_EQ(construct<Settings>(4).unwrap()->rate, 4);
}

TEST(Construct, CountChoosesTheConstructor) {
  const auto ticket = new_ticket();
  const auto worker = construct<Worker>(std::string_view("w"), ticket).unwrap();
  EXPECT_EQ(worker->text, "w");
  EXPECT_EQ(worker->held->attachment, ticket.attachment);
  EXPECT_EQ(construct<Worker>(std::nullopt, std::variant<int>(7), "v").unwrap()->text, "07v");
}

TEST(Construct, TensorMutArrivesWritable) {
  auto encoded = arguments(TensorMut::on_heap<int>({3}).unwrap());
  EXPECT_EQ(detail::construct_from<Owner>(encoded.reader()).unwrap()->tensor.numel(), 3);
}

TEST(Construct, WrongCountOrTypeIsNamed) {
  EXPECT_EQ(failure(construct<Worker>()),
            "type_mismatch: the actor takes 1 or 2 or 3 arguments, but was given 0");
  EXPECT_EQ(failure(construct<Worker>("w", 1)),
            "type_mismatch: argument 2: expected a ref, found an integer");
  EXPECT_EQ(failure(detail::construct_from<Plain>(encode(1).reader())),
            "type_mismatch: expected a list of arguments, found an integer");
}

TEST(Construct, ConstructorsExceptionPassesThrough) {
  EXPECT_THROW(static_cast<void>(construct<Worker>(-1)), std::out_of_range);
}

template <std::size_t kPadding>
void expect_owns_its_function() {
  const auto counted = std::make_shared<int>(1);
  UniqueFunction<int(std::unique_ptr<int>)> first =
      [counted, total = std::make_unique<int>(0), padding = std::array<char, kPadding>{}](
          std::unique_ptr<int> step) mutable { return *total += *step + padding[0]; };
  EXPECT_EQ(first(std::make_unique<int>(2)), 2);
  auto second = std::move(first);
  EXPECT_FALSE(first);  // NOLINT(bugprone-use-after-move)
  EXPECT_EQ(second(std::make_unique<int>(3)), 5);
  EXPECT_EQ(counted.use_count(), 2);
  second = nullptr;
  EXPECT_EQ(counted.use_count(), 1);
}

TEST(UniqueFunction, OwnsASmallOrALargeFunction) {
  expect_owns_its_function<1>();
  expect_owns_its_function<200>();
}

}  // namespace
}  // namespace baton::test
