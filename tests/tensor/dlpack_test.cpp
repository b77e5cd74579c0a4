#include <gtest/gtest.h>

#include <array>
#include <baton/dlpack.hpp>
#include <limits>

#include "tensor/src/dlpack_abi.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/tensor/counting.hpp"

namespace baton {
namespace {

namespace dlpack = detail::dlpack;

static_assert(offsetof(dlpack::Versioned, deleter) == 16 &&
              offsetof(dlpack::Versioned, flags) == 24 &&
              offsetof(dlpack::Versioned, dl_tensor) == 32);

/// Another library's `i32[2, 3]`.
struct Foreign {
  DLManagedTensor* legacy() {
    as_legacy = {described, this, count_deletion};
    return &as_legacy;
  }
  DLManagedTensorVersioned* versioned(std::uint64_t flags, std::uint32_t major = 1) {
    as_versioned = {major, 0, this, count_deletion, flags, described};
    return dlpack::opaque(as_versioned);
  }
  template <class Managed>
  static void count_deletion(Managed* managed) {
    ++static_cast<Foreign*>(dlpack::fields(managed).manager_ctx)->deletions;
  }

  std::array<std::int32_t, 8> values = {0, 1, 2, 3, 4, 5, 6, 7};
  std::array<std::int64_t, 2> shape = {2, 3};
  std::array<std::int64_t, 2> strides = {3, 1};
  DLTensor described = {values.data(), {kDLCPU, 0},    2, {kDLInt, 32, 1},
                        shape.data(),  strides.data(), 0};
  DLManagedTensor as_legacy{};
  dlpack::Versioned as_versioned{};
  int deletions = 0;
};

TEST(DLPack, ExportDescribesTheViewAndHoldsItUntilDeleted) {
  auto tensor = counting({3, 4}).freeze();
  DLManagedTensor* managed = tensor.slice(1, 1, 4, 2)->to_dlpack();
  const DLTensor& described = managed->dl_tensor;
  EXPECT_EQ(described.data, tensor.at<std::int32_t>({0, 1}).unwrap());
  EXPECT_EQ(described.byte_offset, 0);
  EXPECT_EQ(described.device.device_type, kDLCPU);
  EXPECT_EQ(Shape(std::span(described.shape, described.ndim)), Shape({3, 2}));
  EXPECT_EQ(Shape(std::span(described.strides, described.ndim)), Shape({4, 2}));

  EXPECT_TRUE(std::move(tensor).try_into_mut().is_err());
  managed->deleter(managed);
  EXPECT_TRUE(std::move(tensor).try_into_mut().is_ok());  // NOLINT(bugprone-use-after-move)
}

TEST(DLPack, EveryDTypeHasItsStandardCodeAndComesBack) {
  constexpr std::array kCodes = {6, 0, 0, 0, 0, 1,  1,  1,  1,  10, 12, 2,
                                 4, 2, 2, 5, 5, 11, 13, 14, 15, 16, 17, 17};
  static_assert(kCodes.size() == detail::kDTypeCount);
  for (std::size_t number = 0; number < kCodes.size(); ++number) {
    const auto dtype = static_cast<DType>(number);
    DLManagedTensor* managed = TensorMut::on_heap(dtype, {}).unwrap().to_dlpack();
    EXPECT_EQ(managed->dl_tensor.dtype.code, kCodes.at(number));
    const std::size_t lanes = dtype == DType::f4_e2m1_x2 ? 2 : 1;
    EXPECT_EQ(managed->dl_tensor.dtype.lanes, lanes);
    EXPECT_EQ(managed->dl_tensor.dtype.bits, 8 * size_of(dtype) / lanes);
    EXPECT_EQ(from_dlpack(managed)->dtype(), dtype);
  }
}

TEST(DLPack, OnlyAFrozenTensorIsExportedReadOnly) {
  const auto flags_of = [](DLManagedTensorVersioned* managed) {
    const dlpack::Versioned copy = dlpack::fields(managed);
    copy.deleter(managed);
    EXPECT_EQ(copy.major_version, 1);
    return copy.flags;
  };
  EXPECT_EQ(flags_of(counting({1}).freeze().to_dlpack_versioned()), 1);
  EXPECT_EQ(flags_of(counting({1}).share().to_dlpack_versioned()), 0);
  EXPECT_EQ(flags_of(counting({1}).to_dlpack_versioned()), 0);
  EXPECT_TRUE(fails_with(from_dlpack<SharedTensor>(counting({1}).freeze().to_dlpack()), kInvalid,
                         "read-only"));
}

TEST(DLPack, OwnExportComesBackAsTheOriginalStorage) {
  auto tensor = counting({3, 4}).freeze();
  auto back = from_dlpack(tensor.select(1, 2)->to_dlpack_versioned()).unwrap();
  EXPECT_TRUE(back.same_storage(tensor));
  EXPECT_EQ(back.offset(), 2);
  EXPECT_EQ(values_of(back), Values({2, 6, 10}));

  DLManagedTensor* altered = tensor.to_dlpack();
  altered->dl_tensor.byte_offset = 4;
  EXPECT_TRUE(fails_with(from_dlpack(altered), kInvalid, "outside its storage"));

  tensor = {};
  EXPECT_TRUE(std::move(back).try_into_mut().is_ok());
  EXPECT_EQ(from_dlpack(counting({0, 2}).to_dlpack())->shape(), Shape({0, 2}));
}

TEST(DLPack, ImportSharesTheMemoryAndDeletesItWithTheLastView) {
  Foreign foreign;
  foreign.described.strides = nullptr;
  auto tensor = from_dlpack<SharedTensor>(foreign.versioned(0)).unwrap();
  auto row = tensor.select(0, 1).unwrap();
  tensor = {};
  row.span<std::int32_t>().unwrap()[0] = -1;
  EXPECT_EQ(foreign.values[3], -1);
  EXPECT_EQ(foreign.deletions, 0);
  row = {};
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, ImportedMemoryIsNeverSole) {
  Foreign foreign;
  foreign.legacy()->deleter = nullptr;
  EXPECT_TRUE(from_dlpack(&foreign.as_legacy).unwrap().try_into_mut().is_err());
  EXPECT_NE(from_dlpack(foreign.legacy()).unwrap().into_mut()->data(), foreign.values.data());
}

TEST(DLPack, ImportWithNegativeStridesCoversExactlyWhatItViews) {
  Foreign foreign;
  foreign.strides = {-3, -1};
  foreign.described.byte_offset = 6 * sizeof(std::int32_t);
  const auto tensor = from_dlpack(foreign.legacy()).unwrap();
  EXPECT_EQ(values_of(tensor), Values({6, 5, 4, 3, 2, 1}));
  const auto& storage = detail::TensorAccess::storage(tensor);
  EXPECT_EQ(static_cast<void*>(storage->data()), &foreign.values[1]);
  EXPECT_EQ(storage->size(), 24);
}

TEST(DLPack, EmptyImportIsDeletedAtOnce) {
  Foreign foreign;
  foreign.shape[0] = 0;
  foreign.described.data = nullptr;
  const auto tensor = from_dlpack(foreign.legacy()).unwrap();
  EXPECT_EQ(tensor.shape(), Shape({0, 3}));
  EXPECT_EQ(foreign.deletions, 1);
}

TEST(DLPack, RefusedImportNamesTheCauseAndIsDeletedOnce) {
  const auto expect_refused = [](void (*spoil)(DLTensor&), ErrorKind kind, std::string_view words) {
    Foreign foreign;
    spoil(foreign.described);
    EXPECT_TRUE(fails_with(from_dlpack(foreign.legacy()), kind, words)) << words;
    EXPECT_EQ(foreign.deletions, 1) << words;
  };
  constexpr auto kUnsupported = ErrorKind::unsupported;
  constexpr auto kLowest = std::numeric_limits<std::int64_t>::min();
  expect_refused([](DLTensor& t) { t.device.device_type = kDLOpenCL; }, kUnsupported, "type 4");
  expect_refused([](DLTensor& t) { t.device.device_type = kDLCUDA; }, kUnsupported,
                 "on cuda:0; import it with baton::gpu::from_dlpack");
  expect_refused([](DLTensor& t) { t.dtype.lanes = 4; }, kUnsupported, "4 lanes");
  expect_refused([](DLTensor& t) { t.dtype.bits = 4; }, kUnsupported, "4 bits");
  expect_refused([](DLTensor& t) { t.ndim = -1; }, kInvalid, "-1 dimensions");
  expect_refused([](DLTensor& t) { t.shape = nullptr; }, kInvalid, "no shape");
  expect_refused([](DLTensor& t) { t.shape[0] = -2; }, kInvalid, "negative extent");
  expect_refused([](DLTensor& t) { t.data = nullptr; }, kInvalid, "no data");
  expect_refused([](DLTensor& t) { t.byte_offset = 2; }, kInvalid, "not aligned to 4");
  expect_refused([](DLTensor& t) { t.byte_offset = -4; }, kInvalid, "address space");
  expect_refused([](DLTensor& t) { t.strides[0] = kLowest / 8; }, kInvalid, "address space");
  expect_refused([](DLTensor& t) { t.strides[0] = kLowest; }, kInvalid, "reaches outside");

  Foreign foreign;
  EXPECT_TRUE(fails_with(from_dlpack(foreign.versioned(0, 2)), kUnsupported, "DLPack 2.0"));
  EXPECT_TRUE(fails_with(from_dlpack<SharedTensor>(foreign.versioned(1)), kInvalid, "read-only"));
  EXPECT_EQ(foreign.deletions, 2);
  EXPECT_TRUE(fails_with(from_dlpack(static_cast<DLManagedTensor*>(nullptr)), kInvalid, "null"));
}

}  // namespace
}  // namespace baton
