#include <array>
#include <cstdlib>
#include <cstring>
#include <new>

#include "tests/serialization/encoded.hpp"

namespace {

std::size_t allocated_bytes = 0;

}  // namespace

// NOLINTBEGIN(cppcoreguidelines-no-malloc)
[[gnu::noinline]] void* operator new(std::size_t size) {
  allocated_bytes += size;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  allocated_bytes += size;
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
// NOLINTEND(cppcoreguidelines-no-malloc)

namespace baton::test {
namespace {

struct Step {
  Tensor obs;
  float reward = 0;
};
BATON_MESSAGE(Step, obs, reward);

std::size_t bytes_allocated_by(detail::FunctionRef<void()> action) {
  const std::size_t before = allocated_bytes;
  action();
  return allocated_bytes - before;
}

template <Message T>
void expect_no_allocation(const T& message) {
  auto received = encode(message);
  const auto reader = received.reader();
  EXPECT_EQ(0, bytes_allocated_by([&] {
              detail::OutTable out;
              detail::Codec<T>::write(detail::Writer(out), message);
              EXPECT_TRUE(!out.error && detail::decode<T>(reader).is_ok());
            }));
}

TEST(Allocation, TensorsAndPlainRecordsNeedNone) {
  const auto tensor = TensorMut::on_heap<float>({2, 3, 4, 5, 6}).unwrap().freeze();
  expect_no_allocation(tensor);
  expect_no_allocation(*tensor.transpose(0, 1));
  expect_no_allocation(Step{tensor, 1});
}

TEST(Allocation, ListOfWrongItemsReservesLittle) {
  using Large = std::array<double, 4096>;
  auto encoded = encode(std::vector<std::monostate>(1000));
  const auto bytes =
      bytes_allocated_by([&] { EXPECT_TRUE(encoded.as<std::vector<Large>>().is_err()); });
  EXPECT_LT(bytes, 10 * encoded.size());
}

TEST(Allocation, CellsThatShareTheirContentsCannotMultiplyThem) {
  constexpr std::size_t kCount = 200;
  std::vector<std::string> texts(kCount);
  texts.back() = std::string(1000, 'x');
  auto encoded = encode(texts);

  for (std::size_t item = 1; item < kCount; ++item) {
    encoded.cell(item) = encoded.cell(kCount);
    encoded.cell(item).word += (kCount - item) * sizeof(detail::Cell);
  }

  const auto bytes = bytes_allocated_by([&] {
    EXPECT_THAT(failure(encoded.as<std::vector<std::string>>()),
                ::testing::HasSubstr("claims more than it can hold"));
  });
  EXPECT_LT(bytes, 10 * encoded.size());
}

}  // namespace
}  // namespace baton::test
