#include <sys/wait.h>
#include <unistd.h>

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <latch>
#include <thread>

#include <baton/detail/small_vector.hpp>
#include <baton/detail/text.hpp>
#include <baton/dtype.hpp>
#include <baton/result.hpp>
#include <cerrno>
#include <cmath>
#include <complex>
#include <limits>
#include <memory>
#include <string>

// NOLINTBEGIN(bugprone-use-after-move): what a move leaves behind is part of the contract.
#include "baton/detail/made_once.hpp"

namespace baton::detail {
namespace {

static_assert(dtype_of<bool> == DType::boolean && dtype_of<const float> == DType::f32);
static_assert(dtype_of<long> == DType::i64 && dtype_of<long long> == DType::i64);
static_assert(dtype_of<std::int8_t> == DType::i8 && dtype_of<std::uint16_t> == DType::u16);
static_assert(dtype_of<Float16> == DType::f16 && dtype_of<BFloat16> == DType::bf16);
static_assert(dtype_of<Float8E4M3> == DType::f8_e4m3 && dtype_of<Float8E5M2> == DType::f8_e5m2);
static_assert(dtype_of<std::complex<double>> == DType::c128);
static_assert(!Element<char> && !Element<long double> && !Element<std::complex<int>>);

TEST(DTypes, KeepTheirNumbersNamesAndSizes) {
  std::string listed;
  for (int number = 0; number < 256; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!is_valid(dtype)) continue;
    listed += std::to_string(number) + '=' + std::string(to_string(dtype)) + '/' +
              std::to_string(size_of(dtype)) + ' ';
  }
  EXPECT_EQ(
      listed,
      "0=boolean/1 1=i8/1 2=i16/2 3=i32/4 4=i64/8 5=u8/1 6=u16/2 7=u32/4 8=u64/8 9=f8_e4m3/1 "
      "10=f8_e5m2/1 11=f16/2 12=bf16/2 13=f32/4 14=f64/8 15=c64/8 16=c128/16 "
      "17=f8_e4m3_fnuz/1 18=f8_e5m2_fnuz/1 19=f8_e8m0/1 20=f6_e2m3/1 21=f6_e3m2/1 22=f4_e2m1/1 "
      "23=f4_e2m1_x2/1 ");
  EXPECT_EQ(to_string(DType{24}), "unknown");
}

/// Checks each finite value, and the floats at and around the midpoint to the next.
template <class Narrow>
void expect_nearest_even(int fraction_bits, int bias, std::uint16_t infinity) {
  const auto value_of = [&](int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits - (exponent << fraction_bits);
    return std::ldexp(exponent == 0 ? fraction : fraction + (1 << fraction_bits),
                      std::max(exponent, 1) - bias - fraction_bits);
  };
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (std::uint16_t bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(value_of(bits));
    const auto middle = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
    ASSERT_EQ(static_cast<float>(Narrow::from_bits(bits)), value);
    ASSERT_EQ(static_cast<float>(Narrow(-value)), -value);
    ASSERT_EQ(Narrow(-value).bits(), bits | 0x8000);
    ASSERT_EQ(Narrow(std::nextafter(middle, 0.0F)).bits(), bits);
    ASSERT_EQ(Narrow(middle).bits(), bits + (bits % 2));
    ASSERT_EQ(Narrow(std::nextafter(middle, kInfinity)).bits(), bits + 1);
  }
  EXPECT_EQ(Narrow(std::numeric_limits<float>::max()).bits(), infinity);
  EXPECT_EQ(static_cast<float>(Narrow(-kInfinity)), -kInfinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(Narrow(std::bit_cast<float>(0x7F80'0001U)))));
  EXPECT_TRUE(std::isnan(static_cast<float>(Narrow(std::bit_cast<float>(0xFFFF'FFFFU)))));
}

TEST(Floats, HalfRoundsToNearestEven) { expect_nearest_even<Float16>(10, 15, 0x7C00); }
TEST(Floats, BFloatRoundsToNearestEven) { expect_nearest_even<BFloat16>(7, 127, 0x7F80); }

TEST(Results, TryPassesOnTheValueOrTheError) {
  const auto doubled = [](Result<std::unique_ptr<int>> input) -> Result<int> {
    return *BATON_TRY(std::move(input)) * 2;
  };
  EXPECT_EQ(doubled(std::make_unique<int>(4)).unwrap(), 8);
  const auto failed = doubled(Error(ErrorKind::full, "no room").context("sending"));
  EXPECT_EQ(failed.error().kind(), ErrorKind::full);
  EXPECT_EQ(failed.error().message(), "sending: no room");
  EXPECT_THROW(static_cast<void>(failed.unwrap()), Error);
}

TEST(Text, QuotedEscapesWhatCouldMisleadATerminal) {
  EXPECT_EQ(detail::in_quotes("héllo 😀"), "\"héllo 😀\"");
  EXPECT_EQ(detail::in_quotes("a\"b\\c\n\x1b[2J"), R"("a\"b\\c\n\x1b[2J")");
  EXPECT_EQ(detail::in_quotes(std::string("\0\x7f", 2)), R"("\x00\x7f")");
  EXPECT_EQ(detail::in_quotes("\xc2\x9b\xe2\x80\xa8"), R"("\xc2\x9b\xe2\x80\xa8")");
  EXPECT_EQ(detail::in_quotes("\xff\xc0\xaf\xed\xa0\x80\xe2\x82"),
            R"("\xff\xc0\xaf\xed\xa0\x80\xe2\x82")");
}

TEST(Text, QuotedElidesBetweenCharacters) {
  const std::string start(199, 'x');
  EXPECT_EQ(detail::in_quotes(start + "y"), '"' + start + "y\"");
  EXPECT_EQ(detail::in_quotes(start + "é"), '"' + start + "\"... (201 bytes)");
}

TEST(Text, SizesUseTheLargestUnitThatFits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(format_bytes((1 << 30) - 1), "1.0 GiB");
}

TEST(Text, SystemErrorNamesTheLimitAndTheRemedy) {
  rlimit limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &limit), 0);
  const std::string descriptors = "`ulimit -n` is " + std::to_string(limit.rlim_cur);
  const std::vector<std::pair<int, std::string>> limits = {
      {EMFILE, descriptors},    {ENFILE, "fs.file-max"},  {ETOOMANYREFS, descriptors},
      {ENOSPC, "disk is full"}, {EDQUOT, "quota raised"}, {EFBIG, "file"},
      {ENOMEM, "raise"}};
  for (const auto& [code, words] : limits) {
    const Error error = system_error("open x", code);
    EXPECT_EQ(error.kind(), ErrorKind::exhausted) << error;
    EXPECT_NE(error.message().find(words), std::string::npos) << error;
  }
  EXPECT_EQ(system_error("open x", ENOENT).kind(), ErrorKind::not_found);
  EXPECT_EQ(system_error("open x", EACCES).kind(), ErrorKind::system);
  EXPECT_EQ(system_error("open x", EACCES).message(), "cannot open x: Permission denied");
}

TEST(SmallVectors, StayInlineUntilTheyOutgrowIt) {
  SmallVector<int, 3> numbers = {1, 2, 3};
  const auto is_inline = [&] {
    return reinterpret_cast<std::uintptr_t>(numbers.data()) -
               reinterpret_cast<std::uintptr_t>(&numbers) <
           sizeof numbers;
  };
  EXPECT_TRUE(is_inline());
  const auto small = numbers;
  numbers.resize(5);
  EXPECT_FALSE(is_inline());
  const auto large = numbers;
  EXPECT_EQ(std::vector(small.begin(), small.end()), std::vector({1, 2, 3}));
  EXPECT_EQ(std::vector(large.begin(), large.end()), std::vector({1, 2, 3, 0, 0}));
}

TEST(SmallVectors, DestroyEachElementOnceAcrossCopiesAndMoves) {
  const auto token = std::make_shared<int>();
  for (int size = 1; size < 10; ++size) {
    SmallVector<std::shared_ptr<int>, 2> first = {token};
    while (std::ssize(first) < size) first.push_back(first.front());
    auto second = std::move(first);
    EXPECT_TRUE(first.empty());
    EXPECT_EQ(token.use_count(), 1 + size);
    first = second;
    EXPECT_EQ(token.use_count(), 1 + (2 * size));
    first.pop_back();
    second = std::move(first);
    EXPECT_EQ(token.use_count(), size);
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST(SmallVectors, HoldMoveOnlyElements) {
  using Pointers = SmallVector<std::unique_ptr<int>, 1>;
  static_assert(!std::is_copy_constructible_v<Pointers>);
  Pointers pointers;
  for (int value = 0; value < 3; ++value) pointers.push_back(std::make_unique<int>(value));
  const Pointers moved = std::move(pointers);
  EXPECT_EQ(*moved.back(), 2);
}

TEST(MadeOnce, ChildThatIsForkedWhileItIsMadeMakesItsOwn) {
  std::latch begun(1);
  std::latch forked(1);
  const auto get = [&](bool waits) {
    return detail::made_once([&] {
      if (!waits) return 2;
      begun.count_down();
      forked.wait();
      return 1;
    });
  };
  std::thread maker([&] { EXPECT_EQ(get(true), 1); });
  begun.wait();
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(30);
    ::_exit(get(false) == 2 ? 0 : 1);
  }
  forked.count_down();
  maker.join();
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(get(false), 1);
}

}  // namespace
}  // namespace baton::detail
// NOLINTEND(bugprone-use-after-move)
