#include <rapidcheck.h>

#include <random>

#include "baton/detail/encoded.hpp"
#include "baton/value.hpp"
#include "tests/serialization/encoded.hpp"

namespace baton::test {
namespace {

enum class Level : std::int16_t { low = -1, high = 1 };

struct Everything {
  bool flag = false;
  char letter = 0;
  std::int64_t large = 0;
  std::uint64_t count = 0;
  float ratio = 0;
  Level level = Level::low;
  std::string text;
  std::vector<std::byte> bytes;
  std::vector<bool> flags;
  std::vector<double> samples;
  std::array<std::string, 2> names;
  std::map<std::string, int> sorted;
  std::unordered_map<int, std::string> hashed;
  std::optional<std::optional<int>> maybe;
  std::variant<std::monostate, int, std::string> choice;
  std::vector<Everything> children;

  bool operator==(const Everything&) const = default;
};
BATON_MESSAGE(Everything, flag, letter, large, count, ratio, level, text, bytes, flags, samples,
              names, sorted, hashed, maybe, choice, children);

template <class T>
T any() {
  return *rc::gen::arbitrary<T>();
}

std::string any_text() {
  const auto bytes = any<std::vector<std::int64_t>>();
  std::string text;
  for (const auto byte : bytes) text += static_cast<char>(byte);
  return text;
}

/// Draws from the running RapidCheck property.
Everything any_message(int depth) {
  Everything message;
  message.flag = any<bool>();
  message.letter = static_cast<char>(any<std::int64_t>());
  message.large = any<std::int64_t>();
  message.count = any<std::int64_t>();
  message.ratio = static_cast<float>(any<double>());
  message.level = static_cast<Level>(static_cast<std::int16_t>(any<std::int64_t>()));
  message.text = any_text();
  message.names = {any_text(), any_text()};
  for (const char c : any_text()) {
    message.bytes.push_back(static_cast<std::byte>(c));
    message.flags.push_back((c & 1) != 0);
    message.samples.push_back(c / 7.0);
  }
  for (int i = *rc::gen::inRange(0, 4); i > 0; --i) {
    message.sorted[any_text()] = i;
    message.hashed[i] = any_text();
  }
  if (any<bool>()) message.maybe.emplace(any<bool>() ? std::optional(1) : std::nullopt);
  if (any<bool>()) message.choice = 2;
  if (any<bool>()) message.choice = any_text();
  for (int i = *rc::gen::inRange(0, depth + 1); i > 0; --i) {
    message.children.push_back(any_message(depth - 1));
  }
  return message;
}

// RapidCheck prints its seed, and takes one from RC_PARAMS.
TEST(RoundTrip, AnyMessageSurvivesDirectlyAsAValueAndCopied) {
  EXPECT_TRUE(rc::check([] {
    const auto sent = any_message(2);
    auto encoded = encode(sent);

    // All three read one frame, which its traversal limit must allow.
    const auto reader = encoded.reader();
    const auto direct = detail::decode<Everything>(reader).unwrap();
    const auto value = detail::decode<Value>(reader).unwrap();
    Encoded copy([&](detail::Writer writer) { writer.copy(reader); });
    RC_ASSERT(direct == sent);
    RC_ASSERT(encode(value).as<Everything>().unwrap() == sent);
    RC_ASSERT(copy.as<Everything>().unwrap() == sent);

    const auto owned = encoded.as<detail::Encoded>().unwrap();
    Encoded twice([&](detail::Writer writer) {
      const auto slots = writer.list(2);
      for (const std::size_t at : {1, 0}) detail::Codec<detail::Encoded>::write(slots[at], owned);
    });
    RC_ASSERT(twice.as<std::vector<Everything>>().unwrap() == std::vector({sent, sent}));
  }));
}

TEST(RoundTrip, DamagedMessageGivesAnErrorOrAValueThatCanBeSent) {
  using Sent = std::tuple<Everything, Tensor, Ticket, std::chrono::seconds>;
  const auto tensor = TensorMut::on_heap<int>({2, 3}).unwrap().freeze().transpose(0, 1).unwrap();
  EXPECT_TRUE(rc::check([&] {
    auto encoded = encode(Sent(any_message(1), tensor, new_ticket(), std::chrono::seconds(1)));
    const auto bytes = std::as_writable_bytes(std::span(encoded.words));
    std::mt19937_64 random(any<std::int64_t>());
    for (int attempt = 0; attempt < 20; ++attempt) {
      auto& byte = bytes[random() % bytes.size()];
      const auto original = std::exchange(byte, static_cast<std::byte>(random()));
      if (const auto typed = encoded.as<Sent>(); typed.is_err()) {
        const auto kind = typed.error().kind();
        RC_ASSERT(kind == ErrorKind::malformed || kind == ErrorKind::type_mismatch);
      }
      const auto value = encoded.as<Value>();
      const Encoded copy([&](detail::Writer writer) { writer.copy(encoded.reader()); });
      if (value.is_ok()) RC_ASSERT(!copy.out.error && value->to<Value>().is_ok());
      if (attempt % 4 != 0) byte = original;
    }
  }));
}

}  // namespace
}  // namespace baton::test
