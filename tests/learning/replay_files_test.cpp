#include <gmock/gmock.h>
#include <unistd.h>

#include <baton/testing.hpp>
#include <filesystem>
#include <fstream>
#include <functional>

#include "patterns/src/replay/checksum.hpp"
#include "patterns/src/replay/saver.hpp"
#include "patterns/src/replay/table.hpp"
#include "tests/learning/cast.hpp"
#include "tests/support/fails_with.hpp"
#include "tests/support/process.hpp"
#include "tests/support/support.hpp"

namespace baton::test {
namespace {

namespace replay = detail::replay;

struct Stamped {
  std::int64_t stamp = 0;
};
BATON_MESSAGE_NAMED(Stamped, "Stamped", stamp)

/// Stands for a saver, whose pieces the test takes when it chooses to.
struct IdleSaver {
  using Accepts = Messages<int>;
  void handle(int /*unused*/) const {}
};

class ReplayFiles : public testing::Test {
 protected:
  ~ReplayFiles() override { std::filesystem::remove_all(path); }

  static std::string stored(const std::string& name) {
    return std::string(BATON_REPLAY_FILES) + "/" + name + ".replay";
  }

  /// Loads the stored file after `edit` has changed its blocks, with checksums that are right.
  Result<Replay> load_forged(const std::function<void(Value& description, Value& rows)>& edit) {
    auto file = replay::BlockReader::open(stored("records")).unwrap();
    Value description = file.read_last().unwrap();
    Value rows = file.read_next().unwrap();
    edit(description, rows);
    const auto first = replay::encode_block(rows, replay::kFileHeaderBytes, 0);
    const auto middle = replay::kFileHeaderBytes + first.size();
    const auto last = replay::encode_block(description, middle, 0);
    write({replay::encode_file_header(middle, middle + last.size()), first, last});
    return Replay::load(node(), path);
  }

  void write(const std::vector<Value::Bytes>& parts) const {
    std::ofstream out(path);
    for (const auto& part : parts) {
      out.write(reinterpret_cast<const char*>(part.data()), std::ssize(part));
    }
  }

  AnyRef begin_save(const Replay& saved) {
    const auto saver = node().spawn<IdleSaver>().unwrap();
    detail::ReplayAccess::table(saved).ask(replay::Saves::Begin{saver}).get().unwrap();
    return saver;
  }

  Result<void> finish_save(const Replay& saved, const AnyRef& saver) const {
    const auto next = [&] {
      return detail::ReplayAccess::table(saved).ask(replay::Saves::Next{saver.id()}).get();
    };
    return replay::write_pieces(path, 0, next, [] { return Result<void>(); });
  }

  std::string path = ::testing::TempDir() + "baton-" + std::to_string(::getpid()) + ".replay";
};

TEST_F(ReplayFiles, OpensWhatPythonHasSaved) {
  const auto batch = Replay::load(node(), stored("records"))->sample(1).unwrap();
  const Value& step = detail::without_labels(batch.records);
  EXPECT_EQ(elements_of<std::int64_t>(*step["stamp"].get_if<TensorMut>())[0], batch.keys[0] + 1);
}

TEST_F(ReplayFiles, ForgedFileIsRefusedByItsCause) {
  const auto with = [&](const char* field, Value value) {
    return load_forged([&](Value& description, Value& rows) {
      for (Value* map : {&description["options"], &description, &rows}) {
        if (Value* found = map->find(field)) return void(*found = std::move(value));
      }
    });
  };
  const auto typed = [&](const char* word, const char* name) {
    Value::List form;
    form.emplace_back(word);
    form.emplace_back(name);
    form.emplace_back(0);
    return with("form", std::move(form));
  };
  constexpr auto kMalformed = ErrorKind::malformed;
  EXPECT_TRUE(with("sampled", 0).is_ok());
  EXPECT_TRUE(fails_with(with("capacity", 1LL << 50), kMalformed, "capacity is from 1"));
  EXPECT_TRUE(fails_with(with("end", 1LL << 50), kMalformed, "do not fit its capacity"));
  EXPECT_TRUE(fails_with(with("count", 1LL << 50), kMalformed, "out of order"));
  EXPECT_TRUE(fails_with(with("sampled", -1), kMalformed, "\"sampled\""));
  EXPECT_TRUE(fails_with(with("random", Value::Bytes(313UL * 8)), kMalformed, "draws"));
  EXPECT_TRUE(fails_with(with("weights", Value::Bytes(32, std::byte{255})), kMalformed, "weight"));
  EXPECT_TRUE(fails_with(typed("variant", "Python pickle"), kMalformed, "records is invalid"));
  EXPECT_TRUE(fails_with(typed("variant", "#class:os:X"), kMalformed, "records is invalid"));
  EXPECT_TRUE(fails_with(typed("class", "a:B pickled"), kMalformed, "records is invalid"));

  auto header = replay::encode_file_header(0, 0);
  header[8] = std::byte{2};
  const auto sum = replay::checksum(std::span(header).first(32), 0);
  std::ranges::copy(std::as_bytes(std::span(&sum, 1)), header.begin() + 32);
  write({header});
  EXPECT_TRUE(fails_with(Replay::load(node(), path), ErrorKind::unsupported, "version 2"));
}

TEST_F(ReplayFiles, SaveKeepsWhatIsDroppedAfterItHasBegun) {
  const auto fifo = Replay::create(node(), {.capacity = 2, .sampling = Sampling::fifo}).unwrap();
  fifo.insert_batch(std::vector<std::string>{"a", "b"}).unwrap();
  const auto saver = begin_save(fifo);
  fifo.sample(2).unwrap();
  fifo.insert_batch(std::vector<std::string>{"c", "d"}).unwrap();

  auto cancelled = fifo.save_async(path).unwrap();
  EXPECT_TRUE(cancelled.cancel());
  EXPECT_TRUE(fails_with(fifo.save(path, std::chrono::milliseconds(1)), ErrorKind::timed_out, ""));
  finish_save(fifo, saver).unwrap();
  const auto batch = Replay::load(node(), path)->sample(2).unwrap();
  EXPECT_THAT(batch.keys, ::testing::ElementsAre(0, 1));

  auto queued = fifo.save_async(path).unwrap();
  saver.stop();
  queued.get(kLongEnough).unwrap();
  EXPECT_EQ(Replay::load(node(), path)->stats()->inserted, 4);
}

TEST_F(ReplayFiles, WritersWaitForASaveOnlyWhileItIsFarBehindAndAlive) {
  const auto record = node().tensor<std::uint8_t>({8 << 20}).unwrap().freeze();
  const auto ring = Replay::create(node(), {.capacity = 9}).unwrap();
  const auto insert_until_held_up = [&] {
    for (int left = 8; left != 0; --left) ring.insert(record, {.timeout = kLongEnough}).unwrap();
    return ring.insert(record, {.timeout = detail::kNoWait});
  };
  insert_until_held_up().unwrap();
  const auto dying = begin_save(ring);
  EXPECT_TRUE(fails_with(insert_until_held_up(), ErrorKind::timed_out, "a save to catch up"));
  dying.kill();
  ring.insert(record, {.timeout = std::chrono::seconds(9)}).unwrap();

  if (scaled(0, 1) == 0) return;  // The rest takes ten seconds.
  const auto silent = begin_save(ring);
  EXPECT_TRUE(insert_until_held_up().is_err());
  ring.insert(record, {.timeout = kLongEnough}).unwrap();
  EXPECT_TRUE(fails_with(finish_save(ring, silent), ErrorKind::closed, "wrote nothing for 10 s"));
}

TEST_F(ReplayFiles, WithoutUnnamedFilesTheNextSaveRemovesOnlyADeadSaversDraft) {
  std::filesystem::create_directory(path);
  const auto begin_draft = [&] {
    using detail::PendingFile;
    auto draft = PendingFile::create(path + "/file", 0, PendingFile::Draft::hidden).unwrap();
    draft.file().write_at(0, Value::Bytes(1)).unwrap();
    return draft;
  };
  const auto files = [&] { return std::distance(std::filesystem::directory_iterator(path), {}); };
  auto living = begin_draft();
  ASSERT_TRUE(passes_in_fork([&] {
    const auto left_behind = begin_draft();
    ::_exit(0);
  }));
  EXPECT_EQ(files(), 2);
  begin_draft();
  EXPECT_EQ(files(), 1);
  EXPECT_TRUE(living.publish().is_ok());
}

TEST_F(ReplayFiles, SupervisedReplayComesBackFromItsLastSave) {
  const auto supervisor = Supervisor::start(node()).unwrap();
  const auto kept = Replay::supervise(supervisor, {.capacity = 8}, {.path = path}).unwrap();
  for (std::int64_t stamp = 0; stamp < 4; ++stamp) {
    kept.insert(Stamped{stamp}).unwrap();
    if (stamp == 1) kept.save(path).unwrap();
  }
  detail::ReplayAccess::table(kept).kill();
  EXPECT_EQ(kept.insert(Stamped{4}).unwrap(), 4);
  supervisor.stop();
  supervisor.join().unwrap();
  EXPECT_TRUE(fails_with(kept.stats(), ErrorKind::closed, ""));

  for (const auto& file : {path, stored("restarted")}) {
    const auto batch = Replay::load(node(), file)->sample(100).unwrap();
    EXPECT_THAT(batch.keys, ::testing::Each(::testing::AnyOf(0, 1, 4)));
    EXPECT_THAT(elements_of<std::int64_t>(*batch.records["stamp"].get_if<TensorMut>()),
                ::testing::ElementsAreArray(batch.keys));
  }
}

}  // namespace
}  // namespace baton::test
