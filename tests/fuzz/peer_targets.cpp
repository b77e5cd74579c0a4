// The parsers of what a peer writes into shared memory: frames, their payloads, and journals.

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "actors/src/discovery/directory.hpp"
#include "actors/src/node/core.hpp"
#include "baton/value.hpp"
#include "tests/fuzz/rogue.hpp"
#include "tests/fuzz/targets.hpp"

namespace baton::fuzz {
namespace {

using detail::OutFrame;
using detail::PoolMemory;
using detail::Record;
using detail::Ring;
using detail::Writer;
using Kind = schema::Frame::Kind;

constexpr detail::NodeId kRogue = 1;
constexpr detail::NodeId kHonest = 2;
/// Stands, in an input, for the id that the victim happens to have.
constexpr detail::NodeId kVictim = 0x0123'4567'89ab'cdef;

constexpr detail::AccountId kAccount = 1;
constexpr detail::AccountId kOtherAccount = 2;
constexpr detail::AccountId kHonestAccount = 3;

constexpr std::uint64_t kSink = 16;  // The first number that a node gives out.
constexpr std::uint64_t kPoolBytes = std::uint64_t{4} << 20;
constexpr std::uint64_t kMostTouched = 4096;

struct Branch {
  std::string label;
  std::vector<Branch> branches;
};
BATON_MESSAGE(Branch, label, branches)

struct Sample {
  bool flag = false;
  std::int16_t small = 0;
  Overflow choice{};
  std::vector<float> numbers;
  std::map<std::string, std::optional<double>> table;
  std::variant<std::uint64_t, Branch> either;
  Tensor view;
  std::optional<TensorMut> own;
};
BATON_MESSAGE(Sample, flag, small, choice, numbers, table, either, view, own)

TensorMut zeros() {
  auto tensor = TensorMut::on_heap<float>({4, 4}).unwrap();
  std::memset(tensor.data(), 0, tensor.nbytes());
  return tensor;
}

Sample sample() {
  return {.flag = true,
          .small = -3,
          .choice = Overflow::refuse,
          .numbers = {1, 2, 3},
          .table = {{"some", 0.5}, {"none", std::nullopt}},
          .either = Branch{"root", {{"leaf", {}}}},
          .view = zeros().freeze().slice(1, 1, 4, 2).unwrap(),
          .own = zeros()};
}

/// Reads every element, so that one outside its storage is caught.
void touch(const detail::TensorBase& tensor) {
  if (tensor.nbytes() > kMostTouched) return;
  require(detail::copy_into(*detail::heap_pool(), tensor).is_ok());
}

void touch(const Sample& message) {
  touch(message.view);
  if (message.own) touch(*message.own);
}

void touch(const Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) touch(*tensor);
  if (const auto* tensor = value.get_if<TensorMut>()) touch(*tensor);
  if (const auto* tensor = value.get_if<SharedTensor>()) touch(*tensor);
  if (const auto* list = value.get_if<Value::List>()) {
    for (const auto& element : *list) touch(element);
  }
  if (const auto* record = value.get_if<Value::Record>()) {
    for (const auto& [name, field] : record->fields) touch(field);
  }
}

Input without_trailing_zeros(std::span<const std::byte> memory) {
  while (!memory.empty() && memory.back() == std::byte{0}) memory = memory.first(memory.size() - 1);
  return input_of(memory);
}

// One frame, with no node behind it, which makes this many times faster than the next.

bool run_payload(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return false;  // Neither a ring nor a block can bring that.
  detail::InFrame frame;
  for (int count = 0; count < 2; ++count) {
    auto tensor = zeros();
    frame.table().storages.push_back(detail::TensorAccess::take_storage(tensor));
  }
  frame.table().references.push_back(std::make_shared<detail::Attachment>());
  const auto read = detail::guarded([&]() -> Result<void> {
    BATON_TRY(frame.load(std::as_bytes(std::span(data, size))));
    if (const auto typed = detail::decode<Sample>(frame.payload())) touch(*typed);
    OutFrame forwarded;
    forwarded.payload().copy(frame.payload());
    auto value = BATON_TRY(detail::decode<Value>(frame.payload()));
    touch(value);
    frame.table().storages.clear();
    touch(BATON_TRY(std::move(value).to<Value>()));
    return {};
  });
  return read.is_ok();
}

void write_mixture(const Writer& writer, const SharedTensor& tensor) {
  auto slots = writer.list(3);
  detail::Codec<SharedTensor>::write(slots[0], tensor);
  detail::Codec<Value>::write(slots[1], Value::Bytes(3));
  slots[2].reference(std::make_shared<detail::Attachment>());
}

std::vector<Input> payload_seeds() {
  const auto seed = [](detail::FunctionRef<void(Writer)> write) {
    OutFrame frame;
    write(frame.payload());
    std::vector<std::byte> bytes(frame.size());
    frame.copy_to(bytes.data());
    return input_of(bytes);
  };
  return {seed([](const Writer& writer) { detail::Codec<Sample>::write(writer, sample()); }),
          seed([](const Writer& writer) { write_mixture(writer, zeros().share()); })};
}

// The input is a link's ring, which a real node reads. It is in the rogue's pool as well, shifted
// so that each frame is also a block, for a frame that says it has spilled.

constexpr std::size_t kShiftInPool = detail::kCacheLine - sizeof(capnp::word);

struct Sink {
  using Accepts = Messages<Sample, Value>;

  Sample handle(Sample message) { return echo(std::move(message)); }
  Value handle(Value message) { return echo(std::move(message)); }

  template <class M>
  M echo(M message) {
    touch(message);
    ++*handled;
    return message;
  }

  int* handled;
};

bool run_frame(const std::uint8_t* data, std::size_t size) {
  const auto core =
      detail::Core::start({.pool_bytes = kPoolBytes}, detail::Runtime::Mode::manual).unwrap();
  const auto node = detail::NodeAccess::make(core, true);
  const auto victim = core->transport().self();
  int handled = 0;
  const auto sink = node.spawn<Sink>(&handled).unwrap();
  node.expose("sink", sink).unwrap();

  bool was_cut = false;
  {
    Rogue rogue(kRogue, victim);
    rogue.say_hello();
    rogue.offer_account(rogue.self(), kAccount, Rogue::new_journal());
    rogue.offer_account(*victim, kOtherAccount, Rogue::new_journal());
    rogue.offer_slab(kAccount);
    auto& words = rogue.ring().words;
    size = std::min(size, Ring::kBytes);
    std::copy_n(data, size, reinterpret_cast<std::uint8_t*>(words.data()));
    std::replace(words.begin(), words.begin() + (size / sizeof(kVictim)), kVictim, victim->id());
    std::memcpy(rogue.blocks() + kShiftInPool, words.data(), size);
    core->manual().run_until_idle();
    was_cut = rogue.is_cut();
  }
  core->manual().run_until_idle();
  const bool took_it = !was_cut && handled != 0;

  const auto stats = node.stats();
  require(stats.peers == 0 && stats.live_blocks == 0 && stats.borrowed_blocks == 0);
  require(node.spawn<Sink>(&handled).unwrap().ask(Value(1)).get().is_ok());
  return took_it;
}

using Build = std::function<void(OutFrame&)>;

/// A ring that opens flow 0 to the sink and flow 1 to the directory, and goes on with `frames`.
Input ring_of(std::vector<Build> frames) {
  const auto open = [](std::uint32_t flow, std::uint64_t actor) {
    return [=](OutFrame& frame) {
      frame.details().initOpen().setFlow(flow);
      frame.details().getOpen().setActor(actor);
    };
  };
  frames.insert(frames.begin(), {open(0, kSink), open(1, detail::Mailbox::kDirectory)});
  const auto ring = std::make_unique<Ring>();
  detail::RingWriter writer(*ring);
  for (const auto& build : frames) {
    OutFrame frame;
    build(frame);
    frame.copy_to(writer.reserve(frame.size()));
    static_cast<void>(writer.publish(frame.size()));
  }
  return without_trailing_zeros(std::as_bytes(std::span(ring->words)));
}

template <class M>
void address(OutFrame& frame, std::uint32_t flow) {
  frame.header = {.type = detail::wire_id<M>(), .request = 2, .flow = flow, .kind = Kind::MESSAGE};
}

template <class M>
void ask(OutFrame& frame, std::uint32_t flow, const M& message) {
  address<M>(frame, flow);
  detail::Codec<M>::write(frame.payload(), message);
  lend_storages(frame, kAccount);
}

void attach_ref(OutFrame& frame, detail::NodeId node, detail::AccountId account) {
  frame.details().initAccounts(1).set(0, account);
  auto ref = frame.details().initRefs(1)[0];
  ref.setNode(node);
  ref.setActor(kSink);
  ref.setName("sink");
  ref.setCapacity(1);
  ref.setStrong(true);
}

std::vector<Input> frame_seeds() {
  const Build plain = [](OutFrame& frame) { ask(frame, 0, Value("plain")); };
  const auto with_ref = [](detail::NodeId node, detail::AccountId account) -> Build {
    return [=](OutFrame& frame) {
      const auto tensor = zeros().share();
      address<Value>(frame, 0);
      write_mixture(frame.payload(), tensor);
      lend_storages(frame, kAccount);
      attach_ref(frame, node, account);
    };
  };
  const auto order = [](detail::Command::Order what) -> Build {
    return [=](OutFrame& frame) {
      auto command = frame.details().initOrder();
      command.setActor(kSink);
      command.setOrder(static_cast<std::uint8_t>(what));
      frame.header.request = 4;
      frame.payload().reference(std::make_shared<detail::Attachment>());
      attach_ref(frame, kRogue, kAccount);
    };
  };
  const Build spill_of_the_third = [=](OutFrame& frame) {
    OutFrame open;
    open.details().initOpen();
    const auto lines_of_an_open = (open.size() / detail::kCacheLine) + 1;
    OutFrame third;
    plain(third);
    frame.header.kind = Kind::SPILL;
    frame.loans.push_back(
        {.account = kAccount,
         .offset = PoolMemory::kFirstBlock + (((2 * lines_of_an_open) + 1) * detail::kCacheLine),
         .size = third.size()});
  };
  const Build in_a_slab = [](OutFrame& frame) {
    ask(frame, 0, sample());
    auto places = frame.details().initPlaces(2);
    for (unsigned index = 0; index < places.size(); ++index) {
      places[index].setLoan(index);
      places[index].setSlab(Rogue::kSlab);
      std::ranges::fill(places[index].initGpu(16), 1);
    }
    places[1].setRole(1);  // Staged.
  };
  using enum detail::Command::Order;
  return {
      ring_of({in_a_slab}),
      ring_of({[](OutFrame& frame) { ask(frame, 0, sample()); }}),
      ring_of({with_ref(kRogue, kAccount), with_ref(kVictim, kOtherAccount), with_ref(kHonest, 0)}),
      ring_of({plain, spill_of_the_third,
               [](OutFrame& frame) { frame.header.kind = Kind::DISCARD; },
               [](OutFrame& frame) { frame.details().setForget(kAccount); }}),
      ring_of({plain, order(probe), order(link), order(drain)}),
      ring_of({plain, [](OutFrame& frame) { frame.details().setRoom(); },
               [](OutFrame& frame) { frame.details().initLog().setText("a line"); },
               [](OutFrame& frame) { frame.details().initDown().initReason().setText("why"); },
               [](OutFrame& frame) { frame.details().initClose(); }}),
      ring_of({plain,
               [](OutFrame& frame) { ask(frame, 1, detail::LookupRequest{"sink", {{"Value"}}}); },
               [](OutFrame& frame) { ask(frame, 1, detail::LookupRequest{"other", {}, 1}); },
               [](OutFrame& frame) { ask(frame, 1, detail::ImportRequest{}); }})};
}

// The input is the journal of an account to which four blocks and a token are lent. The owner holds
// the first block too, and an honest peer the second: nothing in the journal may free either.

bool run_journal(const std::uint8_t* data, std::size_t size) {
  const auto owner = detail::Transport::create(kPoolBytes).unwrap();
  detail::Ledger& ledger = owner->ledger();
  const Rogue rogue(kRogue, owner->self());
  const Rogue honest(kHonest, owner->self());
  const auto journal = rogue.take_account(kAccount);
  static_cast<void>(rogue.take_account(kOtherAccount));
  static_cast<void>(honest.take_account(kHonestAccount));
  const auto allocate = [&] { return ledger.try_allocate(detail::kCacheLine).unwrap(); };

  std::vector blocks{allocate(), allocate(), allocate(), allocate(), ledger.make_token(1)};
  for (const auto& block : blocks) require(detail::Lendable::from(*block).lend(kAccount));
  require(detail::Lendable::from(*blocks[1]).lend(kHonestAccount));
  const std::array held{blocks[0]->data(), blocks[1]->data()};
  blocks.resize(1);

  std::copy_n(data, std::min(size, Rogue::kJournalBytes - Rogue::kJournalPage),
              reinterpret_cast<std::uint8_t*>(journal.data() + Rogue::kJournalPage));
  ledger.settle();
  const auto offenders = ledger.take_news().offenders;
  require(std::ranges::count(offenders, kHonest) == 0);

  const auto bury = [&](detail::NodeId node) {
    if (const auto peer = owner->peers().find(node)) peer->mark_gone();
    ledger.settle();
  };
  bury(kRogue);
  for (int count = 0; count < 4; ++count) {
    require(std::ranges::count(held, blocks.emplace_back(allocate())->data()) == 0);
  }
  bury(kHonest);
  blocks.clear();
  const auto usage = ledger.usage();
  require(usage.blocks == 0 && usage.accounts == 0);
  owner->close();
  return offenders.empty();
}

Input journal_of(const std::vector<Record>& records) {
  const auto file = Rogue::new_journal();
  detail::JournalWriter writer(detail::JournalCursor::map(file).unwrap());
  for (const Record record : records) require(writer.append(record));
  const auto memory = detail::JournalCursor::map(file).unwrap();
  return without_trailing_zeros(
      std::span(memory.data(), memory.size()).subspan(Rogue::kJournalPage));
}

std::vector<Input> journal_seeds() {
  using enum Record::Kind;
  std::vector<Record> two_pages;
  while (two_pages.size() < 260)
    two_pages.insert(two_pages.end(), {{lend, 2, kAccount}, {drop, 2}});
  return {
      journal_of({{drop, 0}, {drop, 1}, {drop, 2}, {drop, 4}}),
      journal_of({{lend, 2, kHonestAccount}, {lend, 3, kOtherAccount}, {lend, 3, 99}, {drop, 3}}),
      journal_of({{hold, 2}, {hold, 4}, {seal}, {lend, 2, kOtherAccount}, {drop, 2}, {drop, 4}}),
      journal_of(two_pages)};
}

}  // namespace

const Target kFrame{"frame", run_frame, frame_seeds};
const Target kJournal{"journal", run_journal, journal_seeds};
const Target kPayload{"payload", run_payload, payload_seeds};

}  // namespace baton::fuzz
