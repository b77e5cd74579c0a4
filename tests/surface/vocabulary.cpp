#include <baton/device.hpp>
#include <baton/dtype.hpp>
#include <baton/error.hpp>
#include <baton/floats.hpp>
#include <baton/result.hpp>
#include <baton/shape.hpp>
#include <baton/time.hpp>

#include "tests/surface/surface.hpp"

namespace surface {

static_assert(count_from_zero({ErrorKind::failed, ErrorKind::invalid_argument,
                               ErrorKind::type_mismatch, ErrorKind::malformed, ErrorKind::not_found,
                               ErrorKind::exhausted, ErrorKind::full, ErrorKind::timed_out,
                               ErrorKind::closed, ErrorKind::would_block, ErrorKind::refused,
                               ErrorKind::unsupported, ErrorKind::system, ErrorKind::cancelled}));
static_assert(count_from_zero(
    {DType::boolean, DType::i8,      DType::i16,          DType::i32,          DType::i64,
     DType::u8,      DType::u16,     DType::u32,          DType::u64,          DType::f8_e4m3,
     DType::f8_e5m2, DType::f16,     DType::bf16,         DType::f32,          DType::f64,
     DType::c64,     DType::c128,    DType::f8_e4m3_fnuz, DType::f8_e5m2_fnuz, DType::f8_e8m0,
     DType::f6_e2m3, DType::f6_e3m2, DType::f4_e2m1,      DType::f4_e2m1_x2}));
static_assert(count_from_zero({baton::DeviceKind::cpu, baton::DeviceKind::cuda}));
static_assert(baton::Element<bool> && !baton::Element<char>);
static_assert(baton::dtype_of<baton::Float8E4M3> == DType::f8_e4m3);
static_assert(baton::dtype_of<baton::Float8E5M2> == DType::f8_e5m2);
static_assert(baton::dtype_of<baton::Float8E4M3Fnuz> == DType::f8_e4m3_fnuz);
static_assert(baton::dtype_of<baton::Float8E5M2Fnuz> == DType::f8_e5m2_fnuz);
static_assert(baton::dtype_of<baton::Float8E8M0> == DType::f8_e8m0);
static_assert(baton::dtype_of<baton::Float6E2M3> == DType::f6_e2m3);
static_assert(baton::dtype_of<baton::Float6E3M2> == DType::f6_e3m2);
static_assert(baton::dtype_of<baton::Float4E2M1> == DType::f4_e2m1);
static_assert(baton::dtype_of<baton::Float4E2M1x2> == DType::f4_e2m1_x2);
static_assert(std::same_as<baton::Result<int>::value_type, int>);
static_assert(std::same_as<baton::Result<void>::value_type, void>);
static_assert(baton::kMaxRank >= 64);

TEST_F(Surface, Errors) {
  const baton::Error error(ErrorKind::full, "no room");
  CHECK(error.kind() == ErrorKind::full && error.message() == error.what());
  CHECK(printed(error.context("sending")) == "sending: no room");
  CHECK(baton::Error::cut_off("lost").context("reading").is_cut_off() && !error.is_cut_off());
  CHECK(baton::Error("mine").kind() == ErrorKind::failed);
  CHECK(to_string(error.kind()) == "full" && printed(error.kind()) == "full");
}

TEST_F(Surface, Results) {
  baton::Result<std::string> text = "abc";
  const auto& constant = text;
  CHECK(text && text.is_ok() && !text.is_err());
  CHECK(text.unwrap() == constant.unwrap() && *text == *constant);
  CHECK(text->size() == 3 && constant->size() == 3);
  CHECK(*baton::Result<int>(1) == 1 && std::move(text).unwrap() == "abc");

  const auto is_positive = [](int number) -> baton::Result<void> {
    if (number > 0) return {};
    return baton::Error("not positive");
  };
  const auto halve = [&](int number) -> baton::Result<int> {
    BATON_TRY(is_positive(number));
    return number / 2;
  };
  CHECK(halve(4).unwrap_or(-1) == 2 && halve(0).unwrap_or(-1) == -1);
  auto failure = is_positive(0);
  CHECK(failure.error().message() == std::as_const(failure).error().message());
  EXPECT_THROW(failure.unwrap(), baton::Error);
}

TEST_F(Surface, DtypesAndSmallFloats) {
  DType dtype = DType::bf16;
  CHECK(size_of(dtype) == 2 && to_string(dtype) == "bf16" && printed(dtype) == "bf16");

  float value = 1.5F;
  auto bits = baton::Float16(value).bits();
  CHECK(bits == 0x3E00 && static_cast<float>(baton::Float16::from_bits(bits)) == value);
  bits = baton::BFloat16(value).bits();
  CHECK(bits == 0x3FC0 && static_cast<float>(baton::BFloat16::from_bits(bits)) == value);
}

TEST_F(Surface, DevicesShapesAndTimeouts) {
  const baton::Device device{.kind = baton::DeviceKind::cuda, .index = 1};
  CHECK(device == baton::cuda(1) && device != baton::cpu());
  CHECK(to_string(device) == "cuda:1" && printed(baton::cpu()) == "cpu");

  const std::vector<std::int64_t> extents = {2, 3};
  const Shape shape = extents;
  const Shape::const_iterator first = shape.begin();
  CHECK(shape == Shape({2, 3}) && *first == 2 && Shape().empty());
  CHECK(to_string(shape) == "[2, 3]" && printed(shape) == "[2, 3]");

  baton::Timeout timeout = 1.5s;
  CHECK(timeout.length() == 1500ms && !timeout.is_never());
  timeout = baton::Timeout::never();
  CHECK(timeout.is_never());
}

}  // namespace surface
