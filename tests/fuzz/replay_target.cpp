#include <sys/mman.h>

#include <baton/replay.hpp>
#include <string>

#include "patterns/src/replay/cbor.hpp"
#include "patterns/src/replay/file_blocks.hpp"
#include "patterns/src/replay/file_items.hpp"
#include "tests/fuzz/targets.hpp"

namespace baton::fuzz {
namespace {

namespace replay = detail::replay;

/// A replay of the greatest capacity rightly takes more of the heap than a fuzzer may.
constexpr std::uint64_t kMostFuzzedCapacity = 1 << 12;

/// The input is the blocks of a file as one array, so that a change gets past the checksums. The
/// description lacks the state of the draws, which would be most of it.
bool run_replay_file(const std::uint8_t* data, std::size_t size) {
  auto parsed = replay::parse_cbor(std::as_bytes(std::span(data, size)));
  auto* const items = parsed.is_ok() ? parsed->get_if<Value::List>() : nullptr;
  if (items == nullptr || items->empty()) return false;
  auto description = replay::description_in(std::move(items->back()));
  if (description.is_err() || description->options.capacity > kMostFuzzedCapacity ||
      description->end - description->first > kMostFuzzedCapacity) {
    return false;
  }
  description->random.assign(313, 1);
  items->back() = replay::item_of(*std::move(description));

  const detail::File file(::memfd_create("replay", MFD_CLOEXEC));
  std::uint64_t last = 0;
  std::uint64_t end = replay::kFileHeaderBytes;
  for (const Value& item : *items) {
    last = end;
    const auto block = replay::encode_block(item, last, 0);
    file.write_at(last, block).unwrap();
    end += block.size();
  }
  file.write_at(0, replay::encode_file_header(last, end)).unwrap();

  const auto node = Node::start({.threads = 1, .pool_bytes = 64 << 20}).unwrap();
  const auto loaded = Replay::load(node, "/proc/self/fd/" + std::to_string(file.get()));
  if (loaded.is_ok()) static_cast<void>(loaded->sample(2, detail::kNoWait));
  require(loaded.is_ok() ? loaded->stats().is_ok() : loaded.error().kind() != ErrorKind::closed);
  return loaded.is_ok();
}

std::vector<Input> replay_file_seeds() {
  std::vector<Input> seeds;
  for (const std::string name : {"records", "episodes", "fifo", "restarted"}) {
    auto file = replay::BlockReader::open(BATON_REPLAY_FILES "/" + name + ".replay").unwrap();
    Value::List items;
    while (file.has_next()) items.push_back(file.read_next().unwrap());
    items.emplace_back(file.read_last().unwrap())["random"] = Value::Bytes();
    Value::Bytes bytes;
    replay::append_cbor(std::move(items), bytes);
    seeds.push_back(input_of(bytes));
  }
  return seeds;
}

}  // namespace

const Target kReplayFile{"replay_file", run_replay_file, replay_file_seeds};

}  // namespace baton::fuzz
