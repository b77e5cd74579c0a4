#include <any>
#include <functional>
#include <memory>
#include <mutex>

#include "baton/value.hpp"
#include "tests/serialization/encoded.hpp"

namespace baton::test::fields {
namespace {

using detail::field_count::Named;

template <class T, class... Fields>
constexpr Named kNamed = detail::field_count::are_named<T, true>(detail::TypeList<Fields...>{});

/// A struct is seen to be whole with `Field`, and not without it, wherever that field is.
template <class Field>
consteval bool is_noticed() {
  struct First {
    Field field;
    int number;
  };
  struct Last {
    int number;
    Field field;
  };
  const auto is_whole = [](Named named) {
    return named == Named::all || named == Named::perhaps_all;
  };
  return is_whole(kNamed<First, Field, int>) && !is_whole(kNamed<First, int>) &&
         is_whole(kNamed<Last, int, Field>) && !is_whole(kNamed<Last, int>) &&
         !is_whole(kNamed<Last, Field>);
}

struct Empty {};
struct Two {
  int one, other;
};
struct TakesAnything {
  template <class T>
  TakesAnything(T&& /*anything*/) {}  // NOLINT
};
struct TakesAnyValue {
  TakesAnyValue() = default;
  template <class T>
  TakesAnyValue(T /*anything*/) {}
  int held = 0;
};

template <class... Fields>
constexpr bool kAreNoticed = (is_noticed<Fields>() && ...);

// NOLINTBEGIN(modernize-avoid-c-arrays)
static_assert(kAreNoticed<bool, void*, std::string, Tensor, TensorMut, Value, Empty, Two>);
static_assert(kAreNoticed<std::optional<int>, std::optional<Ticket>, std::variant<int, Two>>);
static_assert(kAreNoticed<Ticket, std::unique_ptr<int>, std::mutex, const int, const int&>);
static_assert(kAreNoticed<std::any, std::function<void()>, TakesAnything, TakesAnyValue>);
static_assert(kAreNoticed<std::array<int, 3>, int[3], Two[2][2], char[5000], std::tuple<int>>);
// NOLINTEND(modernize-avoid-c-arrays)

struct Derived : Empty, Two {
  Ticket ticket;
};
static_assert(kNamed<Derived, int, int, Ticket> == Named::all);
static_assert(kNamed<Derived, int, Ticket> == Named::too_few);
static_assert(kNamed<Derived, Ticket> == Named::too_few);

struct Grandchild : Derived {};
static_assert(kNamed<Grandchild, int, int, Ticket> == Named::all);
static_assert(kNamed<Grandchild, int, int> == Named::too_few);

struct Constructed {
  Constructed() = default;
  std::string text;
  int number = 0;
  int in_padding = 0;
};
static_assert(kNamed<Constructed, std::string, int, int> == Named::all);
static_assert(kNamed<Constructed, std::string> == Named::too_small);
static_assert(kNamed<Constructed, std::string, int> == Named::perhaps_all);

struct OnConstructed : Constructed {
  double more = 0;
};
static_assert(kNamed<OnConstructed, std::string, int, int, double> == Named::all);
static_assert(kNamed<OnConstructed, double> == Named::too_small);

struct Child : Empty, Two {
  int own = 0;
};
BATON_MESSAGE(Child, one, other, own);

struct Branch;
struct Fork {
  std::vector<Branch> branches;
};
BATON_MESSAGE(Fork, branches);
struct Branch {
  std::optional<Fork> fork;
};
BATON_MESSAGE(Branch, fork);

struct Cached {
  std::unique_ptr<int> cache;
  int id = 0;
  unsigned flag : 1 = 0;
  std::string text;
  int hits = 7;
};
BATON_MESSAGE(Cached, BATON_LEFT_OUT(cache, flag), id, text, BATON_LEFT_OUT(hits));

static_assert(detail::holds_any<detail::LeavesOut, std::map<int, std::vector<Cached>>>());
static_assert(!detail::holds_any<detail::LeavesOut, std::tuple<Child, Fork>>());

TEST(Fields, ThoseLeftOutArriveWithTheirDefaults) {
  const auto received = round_trip(Cached{std::make_unique<int>(), 1, 1, "text", 2});
  EXPECT_EQ(received.id, 1);
  EXPECT_EQ(received.text, "text");
  EXPECT_EQ(received.cache, nullptr);
  EXPECT_EQ(received.flag, 0);
  EXPECT_EQ(received.hits, 7);
  EXPECT_EQ(Value::from(Cached{})->get_if<Value::Record>()->fields.size(), 2);
}

TEST(Fields, ThoseOfBasesAndOfTypesDefinedLaterTravel) {
  EXPECT_EQ(round_trip(Child{{}, {1, 2}, 3}).other, 2);
  EXPECT_TRUE(round_trip(Fork{{Branch{Fork{}}}}).branches.at(0).fork.has_value());
}

}  // namespace
}  // namespace baton::test::fields
