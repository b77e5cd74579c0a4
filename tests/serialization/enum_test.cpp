#include <limits>

#include "baton/value.hpp"
#include "tests/serialization/encoded.hpp"

namespace baton::test::enums {
namespace {

// Each enum as two builds have it.
namespace before {
enum class Mode : std::uint8_t { fast, slow, retired };
enum class Access : std::uint64_t { none = 0, read = 1, write = 2, top = std::uint64_t{1} << 63 };
enum class Code { low = -2, missing = 404, first = 10'000, second, last = 0x7FFF'FFFF };
enum Plain { north, south };
template <class, class>
struct Outer {
  enum class Inner : char { left = 'l', right = 'r' };
  static constexpr Inner kLeft = Inner::left;
};
}  // namespace before

namespace after {
enum class Mode : std::int64_t { draft, slow, fast };
enum class Access : std::uint8_t { none = 0, top = 1, write = 4, read = 8 };
enum class Code { missing, low, second = 1000, first, last };
enum Plain { east = -2, south, west, north = 1000 };
enum class Inner : bool { right, left };
}  // namespace after

template <class To, class From>
To across(From sent) {
  return encode(sent).template as<To>().unwrap();
}

TEST(Enum, EnumeratorsMatchByName) {
  EXPECT_EQ(across<after::Mode>(before::Mode::fast), after::Mode::fast);
  EXPECT_EQ(across<before::Mode>(after::Mode::fast), before::Mode::fast);
  EXPECT_EQ(across<after::Plain>(before::north), after::north);
  EXPECT_EQ(across<before::Plain>(after::north), before::north);
  EXPECT_EQ(across<after::Inner>(before::Outer<int, int>::kLeft), after::Inner::left);
}

TEST(Enum, LargeAndNegativeEnumeratorsMatchByName) {
  EXPECT_EQ(across<after::Code>(before::Code::low), after::Code::low);
  EXPECT_EQ(across<after::Code>(before::Code::first), after::Code::first);
  EXPECT_EQ(across<after::Code>(before::Code::second), after::Code::second);
  EXPECT_EQ(across<after::Code>(before::Code::missing), after::Code::missing);
  EXPECT_EQ(across<before::Code>(after::Code::last), before::Code::last);
  EXPECT_EQ(across<before::Code>(after::Code::low), before::Code::low);
}

TEST(Enum, UnknownEnumeratorIsAnErrorThatNamesIt) {
  EXPECT_THAT(failure(encode(std::vector{before::Mode::retired}).as<std::vector<after::Mode>>()),
              ::testing::StartsWith("type_mismatch: [0]: Mode has no enumerator \"retired\""));
}

TEST(Enum, FlagsMatchBitByBit) {
  const auto all = static_cast<before::Access>((std::uint64_t{1} << 63) | 3);
  EXPECT_EQ(round_trip(all), all);
  EXPECT_EQ(across<after::Access>(all), static_cast<after::Access>(13));
  EXPECT_THAT(failure(encode(all).as<after::Mode>()), ::testing::HasSubstr("no flag \"read\""));
}

TEST(Enum, ValueWithoutAnEnumeratorKeepsItsNumber) {
  enum class Id : std::uint64_t {};
  const auto huge = static_cast<Id>(std::numeric_limits<std::uint64_t>::max() - 1);
  EXPECT_EQ(round_trip(huge), huge);
  EXPECT_EQ(across<after::Mode>(static_cast<before::Mode>(99)), static_cast<after::Mode>(99));
  EXPECT_EQ(across<Id>(before::Mode::slow), Id{1});
}

TEST(Enum, IsReadFromAndAsAnInteger) {
  EXPECT_EQ(across<int>(after::Mode::fast), 2);
  EXPECT_EQ(across<after::Mode>(2), after::Mode::fast);
  EXPECT_EQ(across<std::vector<int>>(std::vector{after::Mode::fast}), std::vector{2});
}

TEST(Enum, KeepsItsNameAsAKeyAndThroughAValue) {
  const std::map<before::Mode, std::optional<before::Mode>> sent{
      {before::Mode::fast, before::Mode::fast}};
  const auto received = Value::from(sent)->to<std::map<after::Mode, after::Mode>>().unwrap();
  EXPECT_EQ(received.at(after::Mode::fast), after::Mode::fast);
}

}  // namespace
}  // namespace baton::test::enums
