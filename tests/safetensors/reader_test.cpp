#include <gtest/gtest.h>
#include <sys/stat.h>

#include <baton/safetensors.hpp>

#include "serialization/src/safetensors/header.hpp"
#include "serialization/src/safetensors/json.hpp"
#include "tests/safetensors/in_folder.hpp"
#include "tests/support/fails_with.hpp"

namespace baton {
namespace {

using detail::safetensors::parse_header;
using SafetensorsReading = InFolder;
constexpr auto kMalformed = ErrorKind::malformed;

/// The member of a header for a `U8` vector.
std::string member(const std::string& name, std::int64_t begin, std::int64_t end) {
  return '"' + name + R"(":{"dtype":"U8","shape":[)" + std::to_string(end - begin) +
         R"(],"data_offsets":[)" + std::to_string(begin) + ',' + std::to_string(end) + "]}";
}

std::string two_tensors() {
  return file_of('{' + member("b", 2, 5) + ',' + member("a", 0, 2) + '}', "12345");
}

std::string text_of(const TensorMut& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.nbytes()};
}

TEST_F(SafetensorsReading, ListsEntriesInFileOrderAndReadsEach) {
  put(file_of(R"({"z":{"data_offsets":[0,4],"shape":[2,1],"dtype":"BF16","more":[{"x":[1]},null]},)"
              R"("s\u00e9":{"dtype":"I8","shape":[],"data_offsets":[4,5],"note":1.5},)"
              R"("e":{"dtype":"F64","shape":[3,0],"data_offsets":[4,4]},)"
              R"("__metadata__":{"format":"pt"}}   )",
              "wxyz!"));
  const auto reader = SafetensorsReader::open(path).unwrap();
  const std::vector<SafetensorsEntry> expected = {
      {"z", DType::bf16, {2, 1}}, {"e", DType::f64, {3, 0}}, {"sé", DType::i8, {}}};
  EXPECT_EQ(reader.entries(), expected);
  EXPECT_EQ(reader.metadata().value().at("format"), "pt");
  EXPECT_EQ(text_of(*reader.read(*reader.find("sé"), Heap())), "!");
  EXPECT_EQ(text_of(*reader.read(0, Heap())), "wxyz");
  EXPECT_EQ(reader.read(1, Heap())->shape(), Shape({3, 0}));
}

TEST(SafetensorsHeader, TellsAbsentMetadataFromEmpty) {
  EXPECT_FALSE(parse_header("{}", 0)->metadata);
  EXPECT_FALSE(parse_header(R"({"__metadata__":null})", 0)->metadata);
  EXPECT_TRUE(parse_header(R"({"__metadata__":{}})", 0)->metadata.value().empty());
}

TEST(SafetensorsHeader, InconsistencyNamesTheCauseAndTheTensor) {
  const auto refuses = [](const std::string& members, std::uint64_t bytes, std::string_view words) {
    return fails_with(parse_header('{' + members + '}', bytes), kMalformed, words);
  };
  const std::string a = member("a", 0, 4) + ',';
  EXPECT_TRUE(refuses(a + member("a", 4, 8), 8, R"(tensor "a": its name appears twice)"));
  EXPECT_TRUE(refuses(a + member("b", 6, 8), 8, R"(tensor "b": there is a gap of 2 bytes)"));
  EXPECT_TRUE(refuses(member("a", 1, 4), 4, R"(tensor "a": there is a gap of 1 bytes)"));
  EXPECT_TRUE(refuses(a + member("b", 3, 8), 8, R"(tensor "b": it overlaps tensor "a")"));
  EXPECT_TRUE(refuses(a + member("b", 0, 4), 4, R"(tensor "b": it overlaps tensor "a")"));
  EXPECT_TRUE(refuses(a + member("b", 4, 8), 3, R"(truncated in tensor "a")"));
  EXPECT_TRUE(refuses(a + member("b", 4, 8), 4, R"(truncated in tensor "b")"));
  EXPECT_TRUE(refuses(a + member("b", 4, 8), 11, R"(3 trailing bytes after tensor "b")"));
  EXPECT_TRUE(refuses("", 2, "2 trailing bytes after its header"));
}

TEST(SafetensorsHeader, BadFieldNamesTheCauseAndTheTensor) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("dtype":"F33","shape":[1],"data_offsets":[0,4])", R"(its dtype "F33" is unknown)"},
      {R"("dtype":"F32","shape":[2],"data_offsets":[0,4])", "f32[2] takes 8 bytes"},
      {R"("dtype":"F32","shape":[1],"data_offsets":[4,0])", "its data_offsets [4, 0] end before"},
      {R"("dtype":"F32","shape":[4611686018427387905],"data_offsets":[0,4])",
       "f32[4611686018427387905] is too large"},
      {R"("shape":[1],"data_offsets":[0,4])", "it has no dtype"},
      {R"("dtype":"F32","data_offsets":[0,4])", "it has no shape"},
      {R"("dtype":"F32","shape":[1])", "it has no data_offsets"},
      {R"("shape":[1],"shape":[1])", "it has shape twice"},
      {R"("dtype":7)", "its dtype is not a string"},
      {R"("shape":1)", "its shape is not"},
      {R"("shape":[-1])", "its shape is not"},
      {R"("shape":[1.0])", "its shape is not"},
      {R"("shape":[[1]])", "its shape is not"},
      {R"("shape":[9223372036854775808])", "its shape is not"},
      {R"("data_offsets":[0])", "its data_offsets are not"},
      {R"("data_offsets":[0,4,8])", "its data_offsets are not"},
      {R"("data_offsets":[0,18446744073709551616])", "its data_offsets are not"},
  };
  for (const auto& [fields, words] : cases) {
    EXPECT_TRUE(
        fails_with(parse_header(R"({"t":{)" + fields + "}}", 4), kMalformed, "\"t\": " + words))
        << fields;
  }
  EXPECT_TRUE(
      fails_with(parse_header(R"({"t":{"dtype":"F4","shape":[3],"data_offsets":[0,1]}})", 1),
                 kMalformed, "f4_e2m1[3] ends in the middle of a byte"));
}

TEST(SafetensorsHeader, RefusesWhatIsNotAnObjectOfTensors) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "not valid JSON"},
      {"{} x", "not valid JSON at byte 4"},
      {std::string("{}\0x", 4), "not valid JSON"},
      {"{\"\xff\":1}", R"(after "{\"\xff")"},
      {"[]", "the header is not a JSON object"},
      {R"({"t\n":[]})", R"(tensor "t\n": it is not a JSON object)"},
      {R"({"__metadata__":[]})", "__metadata__ is not a JSON object"},
      {R"({"__metadata__":{"k":1}})", R"("k" is not a string)"},
      {R"({"__metadata__":{"k":"","k":""}})", R"("k" appears twice)"},
      {R"({"__metadata__":null,"__metadata__":{}})", "__metadata__ twice"},
  };
  for (const auto& [json, words] : cases) {
    EXPECT_TRUE(fails_with(parse_header(json, 0), kMalformed, words)) << words;
  }
}

TEST(SafetensorsHeader, LimitsRankAndDepth) {
  const auto with = [](int rank, int depth) {
    std::string shape = "1";
    for (int dim = 1; dim < rank; ++dim) shape += ",1";
    return parse_header(R"({"t":{"dtype":"U8","data_offsets":[0,1],"shape":[)" + shape +
                            "],\"x\":" + std::string(depth - 2, '[') + std::string(depth - 2, ']') +
                            "}}",
                        1);
  };
  EXPECT_TRUE(with(64, 32).is_ok());
  EXPECT_TRUE(fails_with(with(65, 32), kMalformed, "limit of 64 dimensions"));
  EXPECT_TRUE(fails_with(with(64, 33), kMalformed, "limit of 32 levels"));
}

TEST(SafetensorsHeader, LimitsTensorsAndMetadataKeys) {
  using detail::safetensors::parse_claims;
  const std::string json =
      R"({"__metadata__":{"j":"","k":""},)" + member("a", 0, 1) + ',' + member("b", 1, 2) + '}';
  EXPECT_TRUE(parse_claims(json, {2, 2}).is_ok());
  EXPECT_TRUE(fails_with(parse_claims(json, {1, 2}), kMalformed, "limit of 1 tensors"));
  EXPECT_TRUE(fails_with(parse_claims(json, {2, 1}), kMalformed, "limit of 1 keys"));
}

TEST_F(SafetensorsReading, FileCutAtAnyByteIsTruncated) {
  const std::string whole = two_tensors();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    put(whole.substr(0, size));
    ASSERT_TRUE(fails_with(SafetensorsReader::open(path), kMalformed,
                           "model.safetensors\": the file is truncated"))
        << size;
  }
}

TEST_F(SafetensorsReading, RefusesWhatIsNotASafetensorsFileWithoutWaiting) {
  EXPECT_TRUE(fails_with(SafetensorsReader::open(path), ErrorKind::not_found, path));
  EXPECT_TRUE(
      fails_with(SafetensorsReader::open(folder), ErrorKind::not_found, "no safetensors file"));
  const std::string pipe = folder + "/pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_TRUE(fails_with(SafetensorsReader::open(pipe), ErrorKind::unsupported, "a pipe"));
  put("version 1 of some other format");
  EXPECT_TRUE(fails_with(SafetensorsReader::open(path), kMalformed, "limit of 100000000"));
  EXPECT_TRUE(fails_with(SafetensorsReader::open(path + '\0'), ErrorKind::invalid_argument, "NUL"));
}

TEST_F(SafetensorsReading, ShardsReadAsOneFileAndAnErrorNamesTheShard) {
  put(file_of(R"({"z":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})", "zz"));
  std::filesystem::rename(path, folder + "/first");
  put(file_of(R"({"a":{"dtype":"F4","shape":[1,2],"data_offsets":[0,1]}})", "a"));
  std::ofstream(path + ".index.json") << R"({"weight_map":{"a":"model.safetensors","z":"first"}})";
  const auto reader = SafetensorsReader::open(folder).unwrap();
  const std::vector<SafetensorsEntry> entries = {{"z", DType::u8, {2}},
                                                 {"a", DType::f4_e2m1_x2, {1, 1}}};
  EXPECT_EQ(reader.entries(), entries);
  const auto pair = reader.read(reader.find("a").unwrap(), Heap()).unwrap();
  EXPECT_EQ(pair.span<Float4E2M1x2>().unwrap()[0], Float4E2M1x2{'a'});

  struct Cutting {
    [[nodiscard]] Result<TensorMut> tensor(DType dtype, Shape shape) const {
      std::filesystem::resize_file(file, 8);
      return TensorMut::on_heap(dtype, shape);
    }
    std::string file;
  };
  EXPECT_TRUE(fails_with(load_safetensors(folder, Cutting{folder + "/first"}), kMalformed,
                         R"(first": tensor "z": the file shrank)"));
}

TEST_F(SafetensorsReading, FileThatShrinksFailsOnlyWhatWasCut) {
  put(two_tensors());
  const auto reader = SafetensorsReader::open(path).unwrap();
  std::filesystem::resize_file(path, two_tensors().size() - 1);
  EXPECT_TRUE(fails_with(reader.read(1, Heap()), kMalformed, R"(tensor "b": the file shrank)"));
  EXPECT_EQ(text_of(*reader.read(0, Heap())), "12");
}

TEST_F(SafetensorsReading, RefusesAWrongEntryOrDestination) {
  struct FullPool {
    [[nodiscard]] Result<TensorMut> tensor(DType /*dtype*/, Shape /*shape*/) const {
      return Error(ErrorKind::exhausted, "no room");
    }
  };
  put(two_tensors());
  const auto reader = SafetensorsReader::open(path).unwrap();
  EXPECT_TRUE(fails_with(reader.find("aa"), ErrorKind::not_found, R"(no tensor "aa")"));
  EXPECT_TRUE(fails_with(reader.read(2, Heap()), ErrorKind::invalid_argument, "no entry 2"));
  EXPECT_TRUE(fails_with(load_safetensors(path, FullPool()), ErrorKind::exhausted, "a\": no room"));

  auto strided = TensorMut::on_heap<std::uint8_t>({4}).unwrap().slice(0, 0, 4, 2).unwrap();
  EXPECT_TRUE(fails_with(reader.read_into(0, strided), ErrorKind::invalid_argument, "contiguous"));
  EXPECT_TRUE(
      fails_with(reader.read_into(1, strided), ErrorKind::type_mismatch, "u8[3], not u8[2]"));
}

TEST_F(SafetensorsReading, ReadsATensorThatLiesPastFourGibibytes) {
  constexpr std::int64_t kHole = (std::int64_t{1} << 32) + 1;
  put(file_of('{' + member("hole", 0, kHole) + ',' + member("end", kHole, kHole + 2) + '}', ""));
  std::filesystem::resize_file(path, std::filesystem::file_size(path) + kHole);
  std::ofstream(path, std::ios::app) << "ok";
  EXPECT_EQ(text_of(*SafetensorsReader::open(path)->read(1, Heap())), "ok");
}

}  // namespace
}  // namespace baton
