#include "transport/src/memory/journal.hpp"

#include <gtest/gtest.h>

#include "tests/transport/property.hpp"

namespace baton::detail {
namespace {

using test::pick;

constexpr std::uint64_t kChunk = 4096;
constexpr std::uint64_t kRecordsPerChunk = 255;

Fd journal_of(std::uint64_t chunks) {
  return create_shared_memory("baton-journal", (1 + chunks) * kChunk).unwrap();
}

/// One end of a journal that can pretend to have a long past.
template <class Cursor>
struct Ageing : Cursor {
  explicit Ageing(const Fd& memory) : Cursor(Cursor::map(memory).unwrap()) {}

  void age(std::uint32_t records) {
    while (records-- != 0) this->enter(1);
  }
};

/// Both ends of a journal whose records are numbered.
struct JournalEnds {
  explicit JournalEnds(Fd journal) : memory(std::move(journal)) {}

  static Record numbered(std::uint64_t number) {
    return {static_cast<Record::Kind>(1 + (number % 4)), ~static_cast<BlockId>(number), ~number};
  }

  /// False if the journal fills up first.
  bool write(std::uint64_t count) {
    for (; count != 0 && writer.append(numbered(written)); --count) ++written;
    return count == 0;
  }

  /// False unless the next records are the ones that were written.
  bool read(std::uint64_t count) {
    for (; count != 0; --count, reader.pop()) {
      const auto record = reader.peek();
      const auto [kind, block, account] = numbered(taken++);
      if (!record || record->kind != kind || record->block != block || record->account != account) {
        return false;
      }
    }
    return true;
  }

  bool read_all() { return read(written - taken) && !reader.peek() && !reader.damaged(); }

  /// The first word of a slot in the first chunk.
  std::uint64_t& word(std::uint64_t slot) { return raw.at<std::uint64_t>(kChunk + (16 * slot)); }

  Fd memory;
  Mapping raw = JournalCursor::map(memory).unwrap();
  Ageing<JournalWriter> writer{memory};
  Ageing<JournalReader> reader{memory};
  std::uint64_t written = 0;
  std::uint64_t taken = 0;
};

TEST(Journal, IsAQueueThatFillsOnlyWhenEveryChunkIsUnread) {
  EXPECT_TRUE(rc::check([] {
    const auto chunks = pick(2, 8);
    JournalEnds ends(journal_of(chunks));
    for (int round = 0; round < 40; ++round) {
      if (!ends.write(pick(0, 1000))) {
        RC_ASSERT(ends.written - ends.taken >= (chunks - 1) * kRecordsPerChunk);
      }
      RC_ASSERT(ends.read(pick(0, ends.written - ends.taken)));
      if (pick(0, 3) == 0) RC_ASSERT(ends.read_all());
    }
  }));
}

TEST(Journal, TakesOnlyAsMuchMemoryAsItsReaderLags) {
  JournalEnds ends(journal_of(4095));
  for (int round = 0; round < 1000; ++round) ASSERT_TRUE(ends.write(100) && ends.read_all());
  EXPECT_LE(resident_size(ends.memory), 3 * kChunk);
}

TEST(Journal, GrowsToAMillionRecordsAndRecoversFromThat) {
  JournalEnds ends(create_journal().unwrap());
  EXPECT_FALSE(ends.write(2'000'000));
  EXPECT_EQ(ends.written, 4095 * kRecordsPerChunk);
  EXPECT_TRUE(ends.read_all());
  EXPECT_TRUE(ends.write(1000) && ends.read_all());
}

TEST(Journal, WakesTheOwnerOnceWhenAskedWhenUrgentAndWhenFarAhead) {
  JournalEnds ends(journal_of(64));
  EXPECT_FALSE(ends.writer.should_wake_owner(false));
  EXPECT_TRUE(ends.writer.should_wake_owner(true));
  EXPECT_FALSE(ends.writer.should_wake_owner(true));

  ends.reader.listen(true);
  EXPECT_TRUE(ends.writer.should_wake_owner(false));
  EXPECT_FALSE(ends.writer.should_wake_owner(false));

  ends.reader.listen(false);
  while (ends.write(1) && !ends.writer.should_wake_owner(false)) continue;
  EXPECT_EQ(ends.written, (16 * kRecordsPerChunk) + 1);
}

TEST(Journal, ReaderStopsForGoodAtDamage) {
  struct Damage {
    const char* what;
    std::uint64_t slot;
    std::uint64_t flipped;
  };
  for (const auto& [what, slot, flipped] : {Damage{"no kind", 0, 1UL << 32},
                                            {"an unknown kind", 0, 4UL << 32},
                                            {"a wild sequence number", 7, 1UL << 60},
                                            {"a record for a link", 255, 6UL << 32},
                                            {"a link to the header", 255, 2},
                                            {"a link past the end", 255, 1}}) {
    JournalEnds ends(journal_of(2));
    ASSERT_TRUE(ends.write(300));
    ends.word(slot) ^= flipped;
    EXPECT_TRUE(ends.read(slot)) << what;
    EXPECT_FALSE(ends.reader.peek()) << what;
    ends.word(slot) ^= flipped;
    EXPECT_TRUE(!ends.reader.peek() && ends.reader.damaged()) << what;
  }
}

TEST(Journal, RefusesMemoryOfAnImpossibleSize) {
  for (const std::uint64_t chunks : {1, 4096}) {
    EXPECT_EQ(JournalCursor::map(journal_of(chunks)).error().kind(), ErrorKind::malformed);
  }
}

TEST(Journal, SequenceNumbersWrapAround) {
  if (std::getenv("BATON_SOAK") == nullptr) GTEST_SKIP() << "it takes seconds to get there";
  JournalEnds ends(journal_of(4));
  ends.writer.age((1U << 29) - 2000);
  ends.reader.age((1U << 29) - 2000);
  for (int round = 0; round < 600; ++round) ASSERT_TRUE(ends.write(7) && ends.read_all());
}

}  // namespace
}  // namespace baton::detail
