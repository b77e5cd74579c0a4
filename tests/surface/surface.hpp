#pragma once

// This program stands for users' programs. Add to it whatever becomes public. A change that needs
// a line of it altered breaks theirs too, so it needs an upgrade step in CHANGELOG.md.

#include <baton/baton.hpp>
#include <baton/testing.hpp>
#include <chrono>
#include <functional>
#include <initializer_list>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

/// As `EXPECT_TRUE`, and several times faster to compile.
#define CHECK(...) \
  ::surface::check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

namespace surface {

using namespace std::chrono_literals;
using baton::DType;
using baton::ErrorKind;
using baton::Shape;
using baton::SharedTensor;
using baton::Tensor;
using baton::TensorMut;
using Floats = std::vector<float>;

void check(bool holds, const char* condition, const char* file, int line);

template <class T, class E>
bool fails(const baton::Result<T, E>& result, ErrorKind kind) {
  return result.is_err() && result.error().kind() == kind;
}

template <class Enum>
constexpr bool count_from_zero(std::initializer_list<Enum> enumerators) {
  int expected = 0;
  for (const Enum enumerator : enumerators) {
    if (static_cast<int>(enumerator) != expected++) return false;
  }
  return true;
}

template <class T>
std::string printed(const T& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

/// 0, 1, 2 and so on, on the heap.
TensorMut counted(Shape shape);
Floats floats_of(const baton::AnyTensor& tensor);

class Surface : public baton::testing::Test {
 public:
  Surface();
  ~Surface() override;

  /// In a folder of this test's own.
  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + '/' + name; }

 private:
  std::string folder_;
};

struct Adder {
  using Accepts = baton::Messages<int>;

  explicit Adder(int first) : total(first) {}

  baton::Result<int> handle(int more) {
    if (more < 0) return baton::Error("negative");
    return total += more;
  }

  int total;
};
using AdderRef = baton::ActorRef<Adder>;
using Adding = baton::Recipient<int, int>;

/// Runs `script` in a handler, for which the reply is the one to the future that it returns.
struct Player {
  using Accepts = baton::Messages<int>;
  using Script = std::function<baton::Future<int>(baton::Context&)>;

  explicit Player(Script to_play) : script(std::move(to_play)) {}
  baton::Future<int> handle(int /*cue*/, baton::Context& context) const { return script(context); }

  Script script;
};
int play(const baton::Node& node, Player::Script script);

struct Doubler {
  static int relay(int item) { return 2 * item; }
};

}  // namespace surface
