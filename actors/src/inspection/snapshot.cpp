#include "actors/src/inspection/snapshot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "actors/src/mailbox/mailbox.hpp"
#include "serialization/src/frame.hpp"

// clang-format off: after Cap'n Proto itself.
#include <baton/schema/inspection.capnp.h>
// clang-format on

namespace baton::detail {
namespace {

using Wire = schema::Snapshot;

/// Converted implicitly, it would end at its first NUL.
capnp::Text::Reader as_wire_text(const std::string& text) { return {text.data(), text.size()}; }

void put_entry(Wire::Counter::Builder out, const Snapshot::Counter& counter) {
  out.setName(as_wire_text(counter.name));
  out.setValue(counter.value);
}

void put_entry(Wire::Copies::Builder out, const Snapshot::Copies& copies) {
  out.setReason(as_wire_text(copies.reason));
  out.setCount(copies.count);
  out.setBytes(copies.bytes);
}

void put_entry(Wire::Mailbox::Builder out, const Snapshot::Mailbox& mailbox) {
  out.setNumber(mailbox.number);
  out.setName(as_wire_text(mailbox.name));
  out.setKind(static_cast<std::uint8_t>(mailbox.kind));
  out.setCapacity(mailbox.capacity);
  out.setQueued(mailbox.queued);
  out.setTaken(mailbox.taken);
  out.setDropped(mailbox.dropped);
  out.setRestarts(mailbox.restarts);
  out.setInHandler(mailbox.in_handler);
  out.setAgeNs(mailbox.age.count());
  out.setHandlers(
      static_cast<std::uint16_t>(std::min<std::uint32_t>(mailbox.handlers, UINT16_MAX)));
  out.setFullForNs(mailbox.full_for.count());
  if (!mailbox.method.empty()) out.setMethod(as_wire_text(mailbox.method));
}

void put_entry(Wire::Method::Builder out, const Snapshot::Method& method) {
  const Durations& durations = method.durations;
  out.setMailbox(method.mailbox);
  out.setName(as_wire_text(method.name));
  out.setCalls(durations.calls);
  out.setTotalNs(durations.nanoseconds);
  auto buckets = out.initBuckets(static_cast<unsigned>(durations.buckets.size()));
  auto counts = out.initCounts(buckets.size());
  for (unsigned index = 0; const auto& [bucket, count] : durations.buckets) {
    buckets.set(index, static_cast<std::uint16_t>(bucket));
    counts.set(index++, count);
  }
}

void put_entry(Wire::Wait::Builder out, const Wait& wait) {
  out.setWaiter(wait.waiter);
  out.setKind(static_cast<std::uint8_t>(wait.kind));
  out.setNode(wait.target.node);
  out.setNumber(wait.target.number);
  out.setName(as_wire_text(wait.name.substr(0, Snapshot::kMaxTextBytes)));  // A peer chose it.
}

void put_entry(Wire::Pool::Builder out, const Snapshot::Pool& pool) {
  out.setMemory(as_wire_text(pool.memory));
  out.setUsed(pool.used);
  out.setReserved(pool.reserved);
  out.setBudget(pool.budget);
}

void put_entry(Wire::Share::Builder out, const Snapshot::Share& share) {
  out.setNode(share.node);
  out.setPid(share.pid);
  out.setMemory(as_wire_text(share.memory));
  out.setBlocks(share.blocks);
  out.setBytes(share.bytes);
}

/// With no more than `most` entries in each list.
kj::Array<capnp::word> encode_snapshot(const Snapshot& snapshot, std::size_t most) {
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<Wire>();
  auto omitted = snapshot.omitted;
  const auto put = [&](auto init, const auto& entries) {
    const auto count = static_cast<unsigned>(std::min(entries.size(), most));
    omitted += entries.size() - count;
    auto list = (root.*init)(count);
    for (unsigned index = 0; index < count; ++index) put_entry(list[index], entries[index]);
  };
  put(&Wire::Builder::initCounters, snapshot.counters);
  put(&Wire::Builder::initCopies, snapshot.copies);
  put(&Wire::Builder::initMailboxes, snapshot.mailboxes);
  put(&Wire::Builder::initWaits, snapshot.waits);
  put(&Wire::Builder::initPools, snapshot.pools);
  put(&Wire::Builder::initLent, snapshot.lent);
  put(&Wire::Builder::initBorrowed, snapshot.borrowed);
  put(&Wire::Builder::initPinned, snapshot.pinned);
  put(&Wire::Builder::initMethods, snapshot.methods);
  root.setVersion(schema::SNAPSHOT_VERSION);
  root.setNode(snapshot.node);
  root.setTimeNs(snapshot.time.count());
  root.setStallAfterNs(snapshot.stall_after.count());
  root.setOmitted(omitted);
  return capnp::messageToFlatArray(message);
}

Error damaged_snapshot() { return malformed("the node's answer is damaged, or was cut short"); }

// Like Cap'n Proto's readers, these throw.

std::string get_text(capnp::Text::Reader text) {
  if (text.size() > Snapshot::kMaxTextBytes) throw damaged_snapshot();
  return std::string(to_view(text));
}

std::chrono::nanoseconds get_duration(std::uint64_t count) {
  if (count > std::numeric_limits<std::int64_t>::max()) throw damaged_snapshot();
  return std::chrono::nanoseconds(count);
}

Snapshot::Counter get_entry(Wire::Counter::Reader in) {
  return {get_text(in.getName()), in.getValue()};
}

Snapshot::Copies get_entry(Wire::Copies::Reader in) {
  return {get_text(in.getReason()), in.getCount(), in.getBytes()};
}

Snapshot::Mailbox get_entry(Wire::Mailbox::Reader in) {
  return {.number = in.getNumber(),
          .name = get_text(in.getName()),
          .kind = static_cast<Snapshot::Mailbox::Kind>(in.getKind()),
          .capacity = in.getCapacity(),
          .queued = in.getQueued(),
          .taken = in.getTaken(),
          .dropped = in.getDropped(),
          .restarts = in.getRestarts(),
          .in_handler = in.getInHandler(),
          .age = get_duration(in.getAgeNs()),
          .method = get_text(in.getMethod()),
          .handlers = in.getHandlers(),
          .full_for = get_duration(in.getFullForNs())};
}

Snapshot::Method get_entry(Wire::Method::Reader in) {
  Snapshot::Method method{
      in.getMailbox(), get_text(in.getName()), {in.getCalls(), in.getTotalNs()}};
  const auto counts = in.getCounts();
  if (in.getBuckets().size() != counts.size()) throw damaged_snapshot();
  for (unsigned index = 0; const std::uint32_t bucket : in.getBuckets()) {
    if (bucket >= Durations::kBuckets) throw damaged_snapshot();
    method.durations.buckets[bucket] = counts[index++];
  }
  return method;
}

Wait get_entry(Wire::Wait::Reader in) {
  return {.waiter = in.getWaiter(),
          .kind = static_cast<Wait::Kind>(in.getKind()),
          .target = {in.getNode(), in.getNumber()},
          .name = get_text(in.getName())};
}

Snapshot::Pool get_entry(Wire::Pool::Reader in) {
  return {get_text(in.getMemory()), in.getUsed(), in.getReserved(), in.getBudget()};
}

Snapshot::Share get_entry(Wire::Share::Reader in) {
  return {in.getNode(), in.getPid(), get_text(in.getMemory()), in.getBlocks(), in.getBytes()};
}

auto get_entries(auto list) {
  if (list.size() > Snapshot::kMaxEntries) throw damaged_snapshot();
  std::vector<decltype(get_entry(list[0]))> entries;
  entries.reserve(list.size());
  for (const auto entry : list) entries.push_back(get_entry(entry));
  return entries;
}

Result<Snapshot> decode_snapshot(Wire::Reader root) {
  if (root.getVersion() != schema::SNAPSHOT_VERSION) {
    return Error(ErrorKind::refused,
                 fmt::format("the node answers in version {} and this command reads version {}: "
                             "use the command of the node's release of Baton",
                             root.getVersion(), schema::SNAPSHOT_VERSION));
  }
  return Snapshot{.node = root.getNode(),
                  .time = get_duration(root.getTimeNs()),
                  .stall_after = get_duration(root.getStallAfterNs()),
                  .omitted = root.getOmitted(),
                  .counters = get_entries(root.getCounters()),
                  .copies = get_entries(root.getCopies()),
                  .mailboxes = get_entries(root.getMailboxes()),
                  .waits = get_entries(root.getWaits()),
                  .pools = get_entries(root.getPools()),
                  .lent = get_entries(root.getLent()),
                  .borrowed = get_entries(root.getBorrowed()),
                  .pinned = get_entries(root.getPinned()),
                  .methods = get_entries(root.getMethods())};
}

}  // namespace

std::uint64_t Snapshot::counter(std::string_view name) const noexcept {
  const auto found = std::ranges::find(counters, name, &Counter::name);
  return found == counters.end() ? 0 : found->value;
}

std::vector<std::byte> Snapshot::to_bytes() const {
  for (auto most = kMaxEntries;; most = most * 3 / 4) {
    const auto words = encode_snapshot(*this, most);
    const auto bytes = std::as_bytes(std::span(words.begin(), words.size()));
    if (bytes.size() <= kMaxBytes) return {bytes.begin(), bytes.end()};
  }
}

Result<Snapshot> Snapshot::from_bytes(std::span<const std::byte> bytes) {
  const auto count = bytes.size() / sizeof(capnp::word);
  if (count == 0 || bytes.size() > kMaxBytes || bytes.size() % sizeof(capnp::word) != 0) {
    return damaged_snapshot();
  }
  auto words = kj::heapArray<capnp::word>(count);
  std::memcpy(static_cast<void*>(words.begin()), bytes.data(), bytes.size());
  try {
    capnp::FlatArrayMessageReader message(words, reader_options(count));
    return decode_snapshot(message.getRoot<Wire>());
  } catch (const kj::Exception&) {
    return damaged_snapshot();
  } catch (const Error& error) {
    return error;
  }
}

}  // namespace baton::detail
