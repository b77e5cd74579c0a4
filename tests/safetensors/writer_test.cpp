#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <baton/safetensors.hpp>
#include <csignal>

#include "baton/detail/file.hpp"
#include "tests/safetensors/in_folder.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/support/process.hpp"
#include "tests/tensor/counting.hpp"

namespace baton {
namespace {

namespace fs = std::filesystem;
using detail::File;
using detail::PendingFile;
using Entries = std::vector<SafetensorsEntry>;
using Pairs = SafetensorsMetadata::value_type;
constexpr auto kInvalid = ErrorKind::invalid_argument;

class SafetensorsWriting : public InFolder {
 protected:
  [[nodiscard]] Result<SafetensorsWriter> create_pair() const {
    return SafetensorsWriter::create(path, {{"b", DType::i32, {2}}, {"a", DType::i32, {1, 1024}}});
  }
  void expect_only_the_old_file() const {
    EXPECT_EQ(contents(), "old");
    EXPECT_EQ(files_in_folder(), 1);
  }
};

Tensor patterned(DType dtype, Shape shape) {
  auto tensor = TensorMut::on_heap(dtype, shape).unwrap();
  auto next = static_cast<unsigned>(dtype);
  for (std::byte& byte : tensor.bytes().unwrap()) byte = static_cast<std::byte>(next += 37);
  return std::move(tensor).freeze();
}

TEST_F(SafetensorsWriting, WritesTheFormatByteForByteFromAnyOrder) {
  auto writer = SafetensorsWriter::create(
                    path, {{"z\"", DType::i32, {1, 2}}, {"a", DType::i32, {}}}, Pairs{{"k", "v\n"}})
                    .unwrap();
  writer.write("a", counting({66}).select(0, -1).unwrap()).unwrap();
  writer.write("z\"", counting({1, 2}).share()).unwrap();
  EXPECT_FALSE(fs::exists(path));
  writer.finish().unwrap();
  EXPECT_EQ(contents(), file_of(R"({"__metadata__":{"k":"v\n"},)"
                                R"("z\"":{"dtype":"I32","shape":[1,2],"data_offsets":[0,8]},)"
                                R"("a":{"dtype":"I32","shape":[],"data_offsets":[8,12]}}      )",
                                std::string("\0\0\0\0\1\0\0\0A\0\0\0", 12)));
}

TEST_F(SafetensorsWriting, EveryDTypeComesBackBitForBitAndAligned) {
  Safetensors saved;
  for (int number = 0; number < static_cast<int>(DType::c128); ++number) {
    const auto dtype = static_cast<DType>(number);
    const std::string name(to_string(dtype));
    saved.tensors[name] = patterned(dtype, {3, 1});
    saved.tensors[name + " scalar"] = patterned(dtype, {});
    saved.tensors[name + " empty"] = patterned(dtype, {0, 2});
  }
  save_safetensors(path, saved).unwrap();

  const auto loaded = load_safetensors(path, Heap()).unwrap();
  ASSERT_EQ(loaded.tensors.size(), saved.tensors.size());
  for (const auto& [name, tensor] : saved.tensors) {
    const Tensor& back = loaded.tensors.at(name);
    EXPECT_EQ(back.dtype(), tensor.dtype());
    EXPECT_EQ(back.shape(), tensor.shape());
    EXPECT_TRUE(std::ranges::equal(*back.bytes(), *tensor.bytes())) << name;
  }
  const auto reader = SafetensorsReader::open(path).unwrap();
  std::uint64_t offset = 0;
  for (const auto& entry : reader.entries()) {
    EXPECT_EQ(offset % size_of(entry.dtype), 0) << entry.name;
    offset += saved.tensors.at(entry.name).nbytes();
  }
}

TEST_F(SafetensorsWriting, KeepsMetadataAbsentEmptyOrFull) {
  for (const auto& metadata :
       std::vector<SafetensorsMetadata>{std::nullopt, Pairs(), Pairs{{"", "é"}, {"k", ""}}}) {
    save_safetensors(path, {.tensors = {}, .metadata = metadata}).unwrap();
    EXPECT_EQ(load_safetensors(path, Heap())->metadata, metadata);
  }
}

TEST_F(SafetensorsWriting, WritesStridedTensorsLargerThanItsBuffer) {
  const Tensor base = counting({1100, 1000, 2}).freeze();
  const Safetensors saved = {.tensors = {{"long rows", *base.permute({2, 1, 0})},
                                         {"one column", *base.reshape({-1, 2})->select(1, 1)},
                                         {"repeated", *base.select(0, 5)->expand({2, -1, -1})}}};
  save_safetensors(path, saved).unwrap();
  const auto loaded = load_safetensors(path, Heap()).unwrap();
  for (const auto& [name, tensor] : saved.tensors) {
    EXPECT_TRUE(values_of(loaded.tensors.at(name)) == values_of(tensor)) << name;
  }
}

TEST_F(SafetensorsWriting, RefusesEntriesThatTheFormatCannotHold) {
  const auto create = [&](const Entries& entries, const SafetensorsMetadata& metadata = {}) {
    return SafetensorsWriter::create(path, entries, metadata);
  };
  constexpr std::int64_t kHalf = std::int64_t{1} << 62;
  EXPECT_TRUE(fails_with(create({{"a"}, {"b"}, {"a"}}), kInvalid, "a\": its name appears twice"));
  EXPECT_TRUE(fails_with(create({{"__metadata__"}}), kInvalid, "reserves"));
  EXPECT_TRUE(fails_with(create({{"\xff"}}), kInvalid, R"("\xff" is not UTF-8)"));
  EXPECT_TRUE(fails_with(create({}, Pairs{{"k", "\xff"}}), kInvalid, "not UTF-8"));
  EXPECT_TRUE(fails_with(create({{"a", DType::u8, {-1}}}), kInvalid, "a\": shape [-1]"));
  EXPECT_TRUE(fails_with(create({{"a", DType::c128}}), ErrorKind::unsupported, "c128"));
  EXPECT_TRUE(fails_with(create({{"a", DType::u8, {kHalf}}, {"b", DType::u8, {kHalf}}}), kInvalid,
                         "b\": with it the file would pass"));
  EXPECT_TRUE(fails_with(create(Entries(1'000'001)), kInvalid, "limit of 1000000"));
  EXPECT_EQ(files_in_folder(), 0);
}

TEST_F(SafetensorsWriting, RefusesAPathThatCannotBecomeAFile) {
  const auto create = [](const std::string& where) { return SafetensorsWriter::create(where, {}); };
  EXPECT_TRUE(fails_with(create(""), kInvalid, "empty"));
  EXPECT_TRUE(fails_with(create(folder), ErrorKind::unsupported, "a directory"));
  EXPECT_TRUE(fails_with(create(folder + "/no/file"), ErrorKind::not_found, "directory"));
  EXPECT_TRUE(fails_with(create(path + '/'), ErrorKind::not_found, "directory"));
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  EXPECT_TRUE(fails_with(create(path), ErrorKind::unsupported, "a pipe"));
}

TEST_F(SafetensorsWriting, StaysUsableAfterMisuse) {
  auto writer = create_pair().unwrap();
  EXPECT_TRUE(fails_with(writer.write("c", counting({2})), ErrorKind::not_found, "tensor \"c\""));
  EXPECT_TRUE(fails_with(writer.write("b", counting({2, 1})), ErrorKind::type_mismatch,
                         "b\": the header says i32[2], not i32[2, 1]"));
  EXPECT_TRUE(fails_with(writer.write("b", patterned(DType::f32, {2})), ErrorKind::type_mismatch,
                         "not f32[2]"));
  writer.write("b", counting({2})).unwrap();
  EXPECT_TRUE(fails_with(writer.write("b", counting({2})), kInvalid, "already been written"));
  EXPECT_TRUE(fails_with(writer.finish(), kInvalid, "the first being \"a\""));
  EXPECT_FALSE(fs::exists(path));

  writer.write("a", counting({1, 1024})).unwrap();
  writer.finish().unwrap();
  EXPECT_TRUE(fails_with(writer.finish(), ErrorKind::closed, "finished"));
  EXPECT_TRUE(fails_with(writer.write("b", counting({2})), ErrorKind::closed, "finished"));
}

TEST_F(SafetensorsWriting, DroppedWriterLeavesTheOldFile) {
  put("old");
  create_pair()->write("b", counting({2})).unwrap();
  expect_only_the_old_file();
}

TEST_F(SafetensorsWriting, KilledWriterLeavesNothing) {
  if (!File(::open(folder.c_str(), O_TMPFILE | O_WRONLY, 0600))) {
    GTEST_SKIP() << "this file system has no unnamed files";
  }
  put("old");
  const auto write_and_die = [&] {
    auto writer = create_pair().unwrap();
    writer.write("b", counting({2})).unwrap();
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(write_and_die(), ::testing::KilledBySignal(SIGKILL), "");
  expect_only_the_old_file();
}

TEST_F(SafetensorsWriting, ReplacesThroughALinkKeepingPermissionsAndOpenReaders) {
  save_safetensors(path, {.tensors = {{"t", counting({2}).freeze()}}}).unwrap();
  const auto before = SafetensorsReader::open(path).unwrap();
  fs::permissions(path, fs::perms{0640});
  fs::create_symlink("model.safetensors", folder + "/link");

  save_safetensors(folder + "/link", {}).unwrap();
  EXPECT_TRUE(SafetensorsReader::open(path)->entries().empty());
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0640});
  EXPECT_EQ(files_in_folder(), 2);
  EXPECT_EQ(values_of(*before.read(0, Heap())), std::vector({0, 1}));
}

TEST_F(SafetensorsWriting, FailureToNameTheFileLeavesNoDraft) {
  auto writer = SafetensorsWriter::create(path, {}).unwrap();
  fs::create_directory(path);
  EXPECT_TRUE(fails_with(writer.finish(), ErrorKind::system, "cannot name the file"));
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(SafetensorsWriting, FileSizeLimitIsAnErrorAndNoSignal) {
  put("old");
  auto started = create_pair().unwrap();
  rlimit original{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &original), 0);
  const rlimit low = {.rlim_cur = 1024, .rlim_max = original.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &low), 0);
  const auto created = create_pair();
  const auto written = started.write("a", counting({1, 1024}));
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &original), 0);

  EXPECT_TRUE(fails_with(created, ErrorKind::exhausted, "limited to 1.0 KiB (`ulimit -f`)"));
  EXPECT_TRUE(fails_with(written, ErrorKind::exhausted, "ulimit -f"));
  EXPECT_TRUE(started.finish().is_err());
}

TEST_F(SafetensorsWriting, FileLargerThanTheDiskIsRefusedAtOnce) {
  put("old");
  EXPECT_TRUE(fails_with(SafetensorsWriter::create(path, {{"t", DType::u8, {1LL << 61}}}),
                         ErrorKind::exhausted, "the disk is full"));
  expect_only_the_old_file();
}

TEST_F(SafetensorsWriting, DiskThatFillsInMidWriteIsNamedAndKeepsNoPartOfTheFile) {
  constexpr std::int64_t kDisk = 256 << 10;
  if (!test::passes_in_fork([&] { ::_exit(test::mount_privately(folder, kDisk) ? 0 : 1); })) {
    GTEST_SKIP() << "mount namespaces are forbidden here";
  }
  EXPECT_TRUE(test::passes_in_fork([&] {
    ASSERT_TRUE(test::mount_privately(folder, kDisk));
    put("old");
    const auto free_before = fs::space(folder).free;
    const auto tensor = patterned(DType::u8, {kDisk / 2});
    const auto rival = folder + "/rival";
    const auto run_out = [&] {
      auto writer = SafetensorsWriter::create(path, {{"t", DType::u8, {kDisk / 2}}}).unwrap();
      std::ofstream(rival) << std::string(3 * kDisk / 4, 'x');
      EXPECT_GT(fs::space(folder).free, 0U);
      EXPECT_TRUE(fails_with(writer.write("t", tensor), ErrorKind::exhausted,
                             "the disk is full: free some space"));
      EXPECT_EQ(fs::space(folder).free, 0U);
      EXPECT_TRUE(fails_with(writer.finish(), kInvalid, "have not been written"));
      fs::remove(rival);
      return writer;
    };

    run_out();
    expect_only_the_old_file();
    EXPECT_EQ(fs::space(folder).free, free_before);

    auto writer = run_out();
    writer.write("t", tensor).unwrap();
    writer.finish().unwrap();
    const auto saved = SafetensorsReader::open(path)->read(0, Heap()).unwrap().freeze();
    EXPECT_TRUE(std::ranges::equal(saved.bytes().unwrap(), tensor.bytes().unwrap()));
  }));
}

TEST_F(SafetensorsWriting, HiddenDraftIsRemovedOrPublished) {
  put("old");
  const auto start = [&] {
    auto pending = PendingFile::create(path, 3, PendingFile::Draft::hidden).unwrap();
    pending.file().write_at(0, std::as_bytes(std::span("new", 3))).unwrap();
    EXPECT_EQ(files_in_folder(), 2);
    return pending;
  };
  start();
  expect_only_the_old_file();

  auto pending = start();
  const auto drop_in_child = [&] {
    static_cast<void>(PendingFile(std::move(pending)));
    ::_exit(0);
  };
  EXPECT_EXIT(drop_in_child(), ::testing::ExitedWithCode(0), "");
  pending.publish().unwrap();
  EXPECT_EQ(contents(), "new");
  EXPECT_EQ(files_in_folder(), 1);
}

}  // namespace
}  // namespace baton
