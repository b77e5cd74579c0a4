// The C++ side of the tests that mix languages. Python spawns it, or runs it as one of:
//
//     python_peer pipeline PROGRAM    a pipeline whose two relays that Python program hosts
//     python_peer lookup ADDRESS      asks the Python actor "scorer" there
//     python_peer stream ADDRESS      reads a stream of the Python actor "teller" there

#include <algorithm>
#include <baton/batcher.hpp>
#include <baton/channel.hpp>
#include <baton/discovery.hpp>
#include <baton/generator.hpp>
#include <baton/host.hpp>
#include <baton/pipeline.hpp>
#include <baton/replay.hpp>
#include <baton/value.hpp>
#include <baton/weights.hpp>
#include <iostream>
#include <map>
#include <numeric>

namespace users {
struct Delete {
  int id;
};
BATON_MESSAGE(Delete, id)
}  // namespace users

namespace orders {
enum class Urgency : std::uint8_t { low, high };
struct Delete {
  Urgency urgency;
};
BATON_MESSAGE(Delete, urgency)
}  // namespace orders

namespace {

using baton::Tensor;

struct Step {
  Tensor obs;
  float reward;
};
BATON_MESSAGE(Step, obs, reward)

struct Stream {
  baton::Sender<std::int64_t> to;
  std::int64_t count;
};
BATON_MESSAGE(Stream, to, count)

float sum(const Tensor& tensor) {
  const auto values = tensor.span<float>().unwrap();
  return std::accumulate(values.begin(), values.end(), 0.0F);
}

Tensor filled(const baton::Node& node, float value) {
  auto tensor = node.tensor<float>({4}).unwrap();
  std::ranges::fill(tensor.span<float>().unwrap(), value);
  return std::move(tensor).freeze();
}

struct Scorer {
  using Accepts = baton::Messages<Step, Stream>;
  float bonus;

  [[nodiscard]] baton::Result<float> handle(const Step& step) const {
    if (step.reward < 0) return baton::Error("the reward is negative");
    return sum(step.obs) + step.reward + bonus;
  }
  void handle(const Stream& stream, baton::Context& context) {
    for (std::int64_t i = 0; i < stream.count; ++i) stream.to.send(i, context);
  }
};

struct Countdown {
  int start;
};
BATON_MESSAGE(Countdown, start)

struct Launcher {
  using Accepts = baton::Messages<Countdown>;

  static baton::Generator<int> handle(Countdown order) {
    return
        [next = order.start]() mutable { return next > 0 ? std::optional(next--) : std::nullopt; };
  }
};

baton::Result<double> read_countdown(const baton::Node& node, const std::string& address) {
  using Teller = baton::Recipient<Countdown, baton::Stream<int>>;
  auto stream =
      BATON_TRY(node.lookup<Teller>(address, "teller", std::chrono::seconds(30))).stream({3});
  while (const auto number = BATON_TRY(stream.next())) std::cout << *number << ' ';
  return 0;
}

struct Forward {
  baton::Recipient<users::Delete, std::string> to_users;
  baton::Recipient<orders::Delete, std::string> to_orders;
};
BATON_MESSAGE(Forward, to_users, to_orders)

/// Takes two messages of one name.
struct Deleter {
  using Deletion = std::variant<users::Delete, orders::Delete>;
  using Accepts = baton::Messages<users::Delete, orders::Delete, Deletion, Forward>;

  users::Delete handle(users::Delete request) { return request; }
  orders::Delete handle(orders::Delete request) { return request; }
  Deletion handle(Deletion deletion) { return deletion; }
  std::vector<std::string> handle(const Forward& forward) {
    return {forward.to_users.ask({7}).get().unwrap(),
            forward.to_orders.ask({orders::Urgency::high}).get().unwrap()};
  }
};

struct Doubler {
  using Accepts = baton::Messages<Tensor>;

  baton::Future<Tensor> handle(Tensor row, baton::Context& context) {
    return batcher.add(std::move(row), context);
  }

  baton::Batcher<baton::TensorMut, Tensor> batcher{
      {.max_size = 2, .max_delay = baton::Timeout::never()}, [](baton::TensorMut batch) {
        for (float& value : batch.span<float>().unwrap()) value *= 2;
        return std::move(batch).freeze();
      }};
};

struct Trip {
  baton::WeightsReader weights;
  baton::WeightsPublisher publisher;
  baton::Replay replay;
};
BATON_MESSAGE(Trip, weights, publisher, replay)

/// Inserts the weight "w" as a record, and publishes it again as "echo".
struct Explorer {
  using Accepts = baton::Messages<Trip>;

  baton::Result<baton::WeightsReader> handle(Trip trip) {
    const Tensor w = BATON_TRY(trip.weights.latest()).tensors.at("w");
    BATON_TRY(trip.replay.insert(Step{w, sum(w)}));
    BATON_TRY(trip.publisher.publish({{"echo", w}}).get());
    return trip.weights;
  }
};

struct Grid {
  std::vector<std::vector<int>> rows;
  std::vector<std::map<std::string, int>> maps;
  baton::Value edited;
};
BATON_MESSAGE(Grid, rows, maps, edited)

struct Sharing {
  baton::SharedTensor tensor;
};
BATON_MESSAGE(Sharing, tensor)

/// Puts the sum of a grid's numbers at the start of its second list to edit, and returns those.
struct Editor {
  using Accepts = baton::Messages<Grid, Sharing>;

  static baton::SharedTensor handle(Sharing sharing) { return std::move(sharing.tensor); }

  baton::Value handle(Grid grid) {
    int total = 0;
    for (const auto& row : grid.rows) total += std::accumulate(row.begin(), row.end(), 0);
    for (const auto& map : grid.maps) total += map.at("n");
    grid.edited[1][0] = total;
    return std::move(grid.edited);
  }
};

struct Source {
  int count;
  int next = 0;

  std::optional<Tensor> produce(baton::Context& context) {
    if (next == count) return std::nullopt;
    return filled(context.node(), static_cast<float>(next++));
  }
};

struct Labeller {
  Step relay(Tensor obs) { return {std::move(obs), 0.5F}; }
};

struct Total {
  double total = 0;

  void consume(float score) { total += score; }
  [[nodiscard]] double finish() const { return total; }
};

/// Gives the types of the Python role of this name.
struct OddOnly {
  baton::Result<std::optional<Tensor>> relay(const Tensor& /*item*/) {
    return baton::Error("this is Python's to do");
  }
};

baton::Result<double> run_pipeline(const baton::Node& node, const std::string& program) {
  const auto scorer =
      BATON_TRY(node.spawn_command<baton::Recipient<Step, float>>({program}, {}, 100));
  auto running =
      BATON_TRY(baton::Pipeline(node)
                    .producer<Source>({}, 10)
                    .relay<OddOnly>({.own_process = true, .spawn = {.executable = program}})
                    .relay<Labeller>()
                    .relay(scorer)
                    .consumer<Total>()
                    .start());
  return running.join();
}

baton::Result<double> ask_scorer(const baton::Node& node, const std::string& address) {
  const std::chrono::seconds patience(30);
  const auto scorer =
      BATON_TRY(node.lookup<baton::Recipient<Step, float>>(address, "scorer", patience));
  std::cout << scorer.ask(Step{filled(node, 1), -1}).get().error().message() << '\n';
  return BATON_TRY(scorer.ask(Step{filled(node, 1), 0.5F}).get());
}

}  // namespace

int main(int argc, char** argv) {
  if (auto code =
          baton::host<Scorer, Explorer, Deleter, Doubler, Editor, Source, Labeller, Launcher>(argc,
                                                                                              argv))
    return *code;
  const std::vector<std::string> words(argv, argv + argc);
  if (words.size() != 3) return 2;
  const auto node = baton::Node::start().unwrap();
  const auto result = words[1] == "pipeline" ? run_pipeline(node, words[2])
                      : words[1] == "stream" ? read_countdown(node, words[2])
                                             : ask_scorer(node, words[2]);
  if (result.is_err()) {
    std::cout << result.error() << '\n';
    return 1;
  }
  std::cout << *result << '\n';
}
