// The parser of what comes from another host: a greeting, and then records.

#include <algorithm>
#include <cstring>

#include "actors/src/discovery/directory.hpp"
#include "actors/src/hosts/bridge.hpp"
#include "actors/src/node/core.hpp"
#include "baton/value.hpp"
#include "tests/fuzz/targets.hpp"

namespace baton::fuzz {
namespace {

namespace hosts = detail::hosts;

constexpr std::uint64_t kFirstRequest = 2;  // See `Session::next_request`.
/// The handle of the actor that the victim has sent, in its first request and first transfer.
constexpr std::uint64_t kEchoHandle = 2;

struct Echo {
  using Accepts = Messages<Value>;
  Value handle(Value value) { return value; }
};

/// Gives the input, and swallows the answers.
class ScriptedStream final : public detail::tls::ByteStream {
 public:
  explicit ScriptedStream(std::span<const std::byte>& script) : script_(script) {}

  Result<std::size_t> read(std::span<std::byte> into) override {
    const auto count = std::min(into.size(), script_.size());
    std::copy_n(script_.begin(), count, into.begin());
    script_ = script_.subspan(count);
    return count;
  }
  Result<std::size_t> write(std::span<const std::byte> bytes) override { return bytes.size(); }

 private:
  std::span<const std::byte>& script_;
};

bool run_bridge(const std::uint8_t* data, std::size_t size) {
  hosts::Greeting::Bytes first{};
  if (size < first.size()) return false;
  std::memcpy(first.data(), data, first.size());
  const auto greeting = hosts::Greeting::from_bytes(first);
  if (greeting.is_err()) return false;

  const auto core =
      detail::Core::start({.pool_bytes = 1 << 20}, detail::Runtime::Mode::manual).unwrap();
  const auto node = detail::NodeAccess::make(core, true);
  const auto network = hosts::NetworkThread::create().unwrap();
  std::span<const std::byte> script;
  detail::BlockedSendLog staging_log;
  const auto bridge = std::make_shared<hosts::Bridge>(
      hosts::Bridge::Parts{.node = {*core, core->messaging(), core->pools(), core->remotes(),
                                    core->directory(), staging_log},
                           .network = network,
                           .stream = std::make_unique<ScriptedStream>(script),
                           .peer = *greeting,
                           .on_end = [](const hosts::Bridge& /*bridge*/) {}});
  bridge->open().unwrap();
  {
    using Question = std::pair<AnyRef, Tensor>;
    auto large = node.tensor<std::uint8_t>({hosts::Record::kMaxInlineBytes + 1}).unwrap().freeze();
    detail::TypedEnvelope<Question> question({node.spawn<Echo>().unwrap(), std::move(large)});
    const auto reply =
        detail::request(bridge->directory()->strong_ref(), question, detail::kNoWait, false);
    bridge->pump();
    script = std::as_bytes(std::span(data, size)).subspan(first.size());
    while (!script.empty() && !bridge->is_closed()) bridge->pump();
    core->manual().run_until_idle();
    if (!bridge->is_closed()) bridge->pump();
  }
  const bool taken = !bridge->is_closed();
  bridge->end("the input has run out");
  network->join();
  core->shutdown();
  return taken;
}

class BridgeSeed {
 public:
  BridgeSeed() { append(hosts::Greeting{.node = 7, .pool_bytes = 1 << 20}.to_bytes()); }

  BridgeSeed& frame(hosts::Record record, detail::FunctionRef<void(detail::OutFrame&)> describe) {
    detail::OutFrame out;
    describe(out);
    std::vector<std::byte> bytes(out.size());
    out.copy_to(bytes.data());
    record.frame_bytes = static_cast<std::uint32_t>(bytes.size());
    return add(record, bytes);
  }

  BridgeSeed& notice(detail::FunctionRef<void(schema::Notice::Builder)> describe) {
    return frame({}, [&](detail::OutFrame& out) { describe(out.details().initNotice()); });
  }

  BridgeSeed& add(const hosts::Record& record, const std::vector<std::byte>& frame_bytes = {}) {
    append(std::span(&record, 1));
    append(frame_bytes);
    input.resize(input.size() + record.tensor_bytes, 1);
    return *this;
  }

  Input input;

 private:
  void append(const auto& contiguous) {
    const auto bytes = input_of(contiguous);
    input.insert(input.end(), bytes.begin(), bytes.end());
  }
};

/// A tensor of 64 bytes, a ref of the sender's, one of the receiver's, and one that has ended.
void write_cargo(detail::OutFrame& out) {
  using enum hosts::RefTable::Home;
  const auto tensor = TensorMut::on_heap<float>({4, 4}).unwrap().freeze();
  auto slots = out.payload().list(4);
  detail::Codec<Tensor>::write(slots[0], tensor.transpose(0, 1).unwrap());
  out.loans.push_back({.size = tensor.nbytes()});
  auto refs = out.details().initRefs(3);
  for (unsigned index = 0; const auto home : {sender, receiver, none}) {
    slots[index + 1].reference(std::make_shared<detail::Attachment>());
    refs[index].setStrong(true);
    detail::write_profile(
        refs[index++],
        {.id = {static_cast<std::uint64_t>(home), kEchoHandle}, .name = "seed", .origin = {7, 16}});
  }
}

std::vector<Input> bridge_seeds() {
  const auto question = [](detail::OutFrame& out) {
    write_cargo(out);
    out.header = {
        .type = detail::wire_id<Value>(), .request = 1, .kind = schema::Frame::Kind::MESSAGE};
  };
  const auto down = [](detail::OutFrame& out) { out.details().initDown().setActor(kEchoHandle); };
  const auto drain = [](detail::OutFrame& out) { out.details().initOrder().setActor(kEchoHandle); };
  const auto reply = [](detail::OutFrame& out) {
    write_cargo(out);
    out.header = {.request = kFirstRequest, .kind = schema::Frame::Kind::REPLY};
  };
  const auto lookup = [](detail::OutFrame& out) {
    detail::Codec<detail::LookupRequest>::write(out.payload(), {.name = "absent"});
    out.header = {.type = detail::wire_id<detail::LookupRequest>(),
                  .request = 2,
                  .kind = schema::Frame::Kind::MESSAGE};
  };
  const auto pull = [](schema::Notice::Builder notice) { notice.initPull().setTransfer(1); };
  const auto taken = [](schema::Notice::Builder notice) {
    notice.initTaken().setHandle(hosts::RefTable::kDirectory);
    notice.getTaken().setCount(1);
  };
  const auto release = [](schema::Notice::Builder notice) {
    notice.initRelease().setHandle(kEchoHandle);
    notice.getRelease().setCount(1);
  };
  return {BridgeSeed().frame({.to = kEchoHandle, .tensor_bytes = 64}, question).add({}).input,
          BridgeSeed()
              .frame({.to = kEchoHandle, .transfer = 1}, question)
              .add({.transfer = 1, .tensor_bytes = 24})
              .frame({}, drain)
              .frame({}, down)
              .notice(release)
              .add({.transfer = 1, .tensor_bytes = 40})
              .input,
          BridgeSeed()
              .notice(pull)
              .notice(taken)
              .frame({.transfer = 1}, reply)
              .notice([](schema::Notice::Builder notice) { notice.initWithdraw().setTransfer(1); })
              .input,
          BridgeSeed()
              .frame({.to = hosts::RefTable::kDirectory}, lookup)
              .notice([](schema::Notice::Builder notice) { notice.setDecline(1); })
              .frame({.tensor_bytes = 64}, reply)
              .notice([](schema::Notice::Builder notice) { notice.setForget(kEchoHandle); })
              .input};
}

}  // namespace

const Target kBridge{"bridge", run_bridge, bridge_seeds};

}  // namespace baton::fuzz
