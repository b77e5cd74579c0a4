// The parsers that need nothing but bytes. What one takes must survive being written again.

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "actors/src/discovery/export_handle.hpp"
#include "actors/src/inspection/inspect_address.hpp"
#include "actors/src/inspection/snapshot.hpp"
#include "actors/src/spawn/spawn.hpp"
#include "gpu/src/event_state.hpp"
#include "gpu/src/memory_ticket.hpp"
#include "serialization/src/safetensors/header.hpp"
#include "tests/fuzz/targets.hpp"
#include "transport/src/peer/packet.hpp"

namespace baton::fuzz {
namespace {

using detail::ChildConfig;
using detail::ExportHandle;
using detail::InspectAddress;
using detail::Packet;
using detail::Snapshot;
namespace safetensors = detail::safetensors;

/// What arrives when `packet` is sent.
Input on_the_wire(const Packet& packet) {
  const auto [sender, receiver] = detail::Socket::pair().unwrap();
  detail::send_packet(sender, packet).unwrap();
  std::array<std::byte, Packet::kMaxBytes> buffer{};
  const auto size = receiver.peek(buffer).unwrap()->size;
  return input_of(std::span(buffer).first(size));
}

bool run_packet(const std::uint8_t* data, std::size_t size) {
  const auto packet = detail::parse_packet(std::as_bytes(std::span(data, size)));
  if (packet.is_err()) return false;
  const auto sent = on_the_wire(*packet);
  const auto again = detail::parse_packet(std::as_bytes(std::span(sent)));
  require(again.is_ok() && again->kind == packet->kind && again->node == packet->node &&
          again->account == packet->account && packet->text.starts_with(again->text));
  return true;
}

std::vector<Input> packet_seeds() {
  using enum Packet::Kind;
  std::vector<Input> seeds;
  for (const auto kind : {wake, hello, welcome, refusal, account}) {
    seeds.push_back(
        on_the_wire({.kind = kind, .node = 7, .pid = 8, .account = 9, .text = "not now"}));
  }
  return seeds;
}

bool run_child_config(const std::uint8_t* data, std::size_t size) {
  const auto child_config = ChildConfig::from_text(std::string(data, data + size));
  if (!child_config) return false;
  const auto again = ChildConfig::from_text(child_config->to_text());
  require(again && again->socket == child_config->socket &&
          again->options.pool_bytes == child_config->options.pool_bytes &&
          again->options.trusted_users == child_config->options.trusted_users &&
          again->options.hosts.credentials == child_config->options.hosts.credentials);
  return true;
}

std::vector<Input> child_config_seeds() {
  const NodeOptions options{.threads = 4,
                            .pool_bytes = 1UL << 40,
                            .stall_after = Timeout::never(),
                            .trusted_users = {0, 1000},
                            .hosts = {.credentials = " a\nfolder", .unpickle = true}};
  return {input_of(ChildConfig{.socket = 3}.to_text()),
          input_of(ChildConfig{.socket = 1023, .options = options}.to_text())};
}

bool run_export(const std::uint8_t* data, std::size_t size) {
  const auto handle = ExportHandle::from_bytes(std::as_bytes(std::span(data, size)));
  if (handle.is_err()) return false;
  const auto again = ExportHandle::from_bytes(handle->to_bytes());
  require(again.is_ok() && *again == *handle);
  return true;
}

std::vector<Input> export_seeds() {
  const std::vector longest(ExportHandle::kMaxAddresses, "unix:" + std::string(107, 'p'));
  return {input_of(ExportHandle{1, {"exports-1"}, {2, 3}}.to_bytes()),
          input_of(ExportHandle{4, {"exports-4", "unix:/run/a"}, {5, 6}}.to_bytes()),
          input_of(ExportHandle{7, longest, {8, 9}}.to_bytes())};
}

/// What `gpu::import_ipc` and `gpu::Event::from_bytes` make of bytes, before the driver sees any.
bool run_ticket(const std::uint8_t* data, std::size_t size) {
  const auto bytes = std::as_bytes(std::span(data, size));
  if (const auto event = detail::EventTicket::from_bytes(bytes)) {
    require(std::ranges::equal(std::as_bytes(std::span(&*event, 1)), bytes));
    return true;
  }
  const auto ticket = detail::MemoryTicket::from_bytes(bytes);
  if (ticket.is_err()) return false;
  std::uint64_t end = 0;
  require(!__builtin_add_overflow(ticket->start, ticket->layout.storage_bytes(), &end) &&
          end <= ticket->allocation.size);
  const auto again = detail::MemoryTicket::from_bytes(ticket->to_bytes());
  require(again.is_ok() && again->to_bytes() == ticket->to_bytes());
  return true;
}

std::vector<Input> ticket_seeds() {
  const auto layout = detail::Layout::spanning(DType::c64, {2, 1, 3}, {-8, 0, 2}).unwrap();
  const detail::MemoryTicket strided{.allocation = {.size = 256}, .start = 12, .layout = layout};
  return {input_of(std::array<detail::EventTicket, 1>{}), input_of(strided.to_bytes()),
          input_of(detail::MemoryTicket().to_bytes())};
}

/// The input is the size of the file's data, as a word, and then its JSON.
bool run_safetensors(const std::uint8_t* data, std::size_t size) {
  std::uint64_t data_bytes = 0;
  if (size < sizeof(data_bytes)) return false;
  std::memcpy(&data_bytes, data, sizeof(data_bytes));
  const std::string_view all(reinterpret_cast<const char*>(data), size);
  const auto header = safetensors::parse_header(all.substr(sizeof(data_bytes)), data_bytes);
  if (header.is_err()) return false;
  require(header->offsets.size() == header->entries.size() + 1);
  require(std::ranges::is_sorted(header->offsets) && header->offsets.back() == data_bytes);
  for (std::size_t index = 0; const auto& entry : header->entries) {
    require(safetensors::find_entry(*header, entry.name).unwrap() == index++);
  }
  const auto again =
      safetensors::parse_header(safetensors::encode_header(*header).unwrap(), data_bytes);
  require(again.is_ok() && again->metadata == header->metadata &&
          std::ranges::is_permutation(again->entries, header->entries));
  return true;
}

std::vector<Input> safetensors_seeds() {
  const auto seed = [](std::uint64_t data_bytes, std::string_view json) {
    std::string bytes(sizeof(data_bytes), '\0');
    std::memcpy(bytes.data(), &data_bytes, sizeof(data_bytes));
    return input_of(bytes.append(json));
  };
  const auto header =
      safetensors::plan_header(
          {{"weight", DType::f32, {2, 3}}, {"bias", DType::bf16, {3}}, {"none", DType::u8, {0}}},
          {{{"format", "pt"}}})
          .unwrap();
  return {seed(0, "{}"), seed(header.offsets.back(), safetensors::encode_header(header).unwrap()),
          seed(8, R"({"\u00e9\n":{"data_offsets":[0,8],"x":[{"y":-1.5e3},null,true],)"
                  R"("shape":[],"dtype":"I64"},"__metadata__":null})")};
}

/// What the `baton` command reads: the address of a node, and its answer.
bool run_snapshot(const std::uint8_t* data, std::size_t size) {
  if (const auto address = InspectAddress::from_text(std::string(data, data + size))) {
    require(InspectAddress::from_text(address->to_text()) == address);
    return true;
  }
  const auto snapshot = Snapshot::from_bytes(std::as_bytes(std::span(data, size)));
  if (snapshot.is_err()) return false;
  const auto again = Snapshot::from_bytes(snapshot->to_bytes());
  require(again.is_ok() && (*again == *snapshot || again->omitted != snapshot->omitted));
  return true;
}

std::vector<Input> snapshot_seeds() {
  const std::chrono::nanoseconds time(5);
  const Snapshot::Share share{1, 2, "host", 3, 4};
  const Snapshot full{
      .node = 1,
      .time = time,
      .stall_after = time,
      .counters = {{"actors", 2}},
      .copies = {{"foreign", 3, 4}},
      .mailboxes = {{16, "Relay", Snapshot::Mailbox::Kind::actor, 1, 2, 3, 4, 5, true, time}},
      .waits = {{16, detail::Wait::Kind::reply, {7, 8}, "Consumer"}},
      .pools = {{"host", 1, 2, 3}},
      .lent = {share, share},
      .borrowed = {share},
      .pinned = {share}};
  require(Snapshot::from_bytes(full.to_bytes()).unwrap() == full);
  return {input_of(full.to_bytes()), input_of(Snapshot().to_bytes()),
          input_of(InspectAddress{4026531836, 7, 0xabc}.to_text())};
}

}  // namespace

const Target kChildConfig{"child_config", run_child_config, child_config_seeds};
const Target kExport{"export", run_export, export_seeds};
const Target kPacket{"packet", run_packet, packet_seeds};
const Target kSafetensors{"safetensors", run_safetensors, safetensors_seeds};
const Target kSnapshot{"snapshot", run_snapshot, snapshot_seeds};
const Target kTicket{"ticket", run_ticket, ticket_seeds};

}  // namespace baton::fuzz
