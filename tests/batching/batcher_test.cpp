#include <gmock/gmock.h>

#include <algorithm>
#include <baton/batcher.hpp>
#include <baton/gpu_pool.hpp>
#include <baton/testing/manual_node.hpp>
#include <map>
#include <stdexcept>

#include "tests/gpu_support/gpu_test.hpp"
#include "tests/support/fails_with.hpp"

namespace baton::test {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

constexpr float kRefused = -1;
constexpr float kFatal = -2;

struct Scaled {
  Tensor values;
  std::int64_t batch_size;
};
BATON_MESSAGE(Scaled, values, batch_size)

struct Factor {
  float value;
};
BATON_MESSAGE(Factor, value)

struct Flush {};
BATON_MESSAGE(Flush)

/// Flushes when that actor has ended.
struct Outlive {
  AnyRef other;
};
BATON_MESSAGE(Outlive, other)

/// Multiplies pairs of floats. It refuses one batch and throws at another, by their first element.
class Scaler {
 public:
  using Accepts = Messages<Tensor, Factor, Flush, Outlive>;

  explicit Scaler(std::uint32_t max_size) : Scaler(max_size, Timeout::never()) {}

  Future<Scaled> handle(Tensor pair, Context& context) {
    return batcher_.add(std::move(pair), context);
  }
  void handle(Factor factor) { factor_ = factor.value; }
  void handle(Flush /*flush*/, Context& context) { batcher_.flush(context); }
  void handle(const Outlive& outlive, Context& context) { context.monitor(outlive.other); }
  void on_down(const Down& /*down*/, Context& context) { batcher_.flush(context); }

  Scaler(std::uint32_t max_size, Timeout max_delay)
      : batcher_({.max_size = max_size, .max_delay = max_delay},
                 [this](TensorMut batch) { return scale(std::move(batch)); }) {}

 private:
  [[nodiscard]] Result<Scaled> scale(TensorMut batch) const {
    const auto values = BATON_TRY(batch.span<float>());
    const std::int64_t size = batch.shape()[0];
    if (batch.numel() != 2 * size) return Error("a request is a pair");
    if (values[0] == kRefused) return Error(ErrorKind::unsupported, "the model refuses");
    if (values[0] == kFatal) throw std::runtime_error("the model has broken");
    for (float& value : values) value *= factor_;
    return Scaled{std::move(batch).freeze(), size};
  }

  float factor_ = 2;
  Batcher<TensorMut, Scaled> batcher_;
};

/// Runs any function on batches of any values.
struct Dynamic {
  using Accepts = Messages<Value>;
  using Model = std::function<Result<Value>(Value, Context&)>;

  Dynamic(const BatchOptions& options, Model model) : batcher(options, std::move(model)) {}
  Future<Value> handle(Value request, Context& context) {
    return batcher.add(std::move(request), context);
  }

  Batcher<Value> batcher;
};

Result<Value> echo(Value batch, Context& /*context*/) { return batch; }

Tensor floats(const Node& node, const std::vector<float>& values) {
  return node.copy_of(values, {std::ssize(values)}).unwrap().freeze();
}

std::vector<float> values_of(const Tensor& tensor) {
  const auto here = tensor.to(cpu()).unwrap();
  const auto values = here.span<float>().unwrap();
  return {values.begin(), values.end()};
}

/// Asks, and answers once the request has arrived.
struct Client {
  using Accepts = Messages<ActorRef<Scaler>>;

  Future<void> handle(const ActorRef<Scaler>& scaler, Context& context) {
    context.then(scaler.ask(floats(context.node(), {9, 9})),
                 [](const Result<Scaled>& /*reply*/) {});
    return scaler.ask(Factor{2});
  }
};

class Batching : public testing::Test {
 protected:
  Future<Scaled> ask(const ActorRef<Scaler>& scaler, float first) {
    return scaler.ask(floats(node(), {first, 10}));
  }

  ActorRef<Dynamic> spawn_dynamic(std::uint32_t max_size, Dynamic::Model model = echo) {
    const BatchOptions options{.max_size = max_size, .max_delay = Timeout::never()};
    return node().spawn<Dynamic>(options, std::move(model)).unwrap();
  }
};

TEST(ManualBatching, ExpiredRequestIsLeftOutAndTheModelHasTheLatestDeadline) {
  testing::ManualNode manual;
  std::chrono::nanoseconds left{};
  const Dynamic::Model model = [&](Value batch, Context& context) -> Result<Value> {
    left = context.deadline().length();
    return batch;
  };
  const auto dynamic =
      manual.node().spawn<Dynamic>(BatchOptions{.max_size = 9, .max_delay = 2s}, model).unwrap();
  auto late = dynamic.ask(Value(1), 1s);
  auto patient = dynamic.ask(Value(2), 9s);
  auto hasty = dynamic.ask(Value(3), 3s);
  EXPECT_TRUE(patient.get().is_ok());
  EXPECT_TRUE(hasty.get().is_ok());
  EXPECT_TRUE(fails_with(late.get(), ErrorKind::timed_out, "a reply"));
  EXPECT_EQ(left, 7s);
  EXPECT_EQ(manual.node().stats().asks_expired, 1U);
}

TEST_F(Batching, EachCallerOfAnotherProcessGetsAViewOfItsOwnRow) {
  const auto scaler = node().spawn_process<Scaler>(3U).unwrap();
  std::array futures{ask(scaler, 1), ask(scaler, 2), ask(scaler, 3)};
  const auto first = futures[0].get().unwrap();
  EXPECT_THAT(values_of(first.values), ElementsAre(2, 20));
  EXPECT_THAT(values_of(futures[1].get().unwrap().values), ElementsAre(4, 20));
  const auto last = futures[2].get().unwrap();
  EXPECT_THAT(values_of(last.values), ElementsAre(6, 20));
  EXPECT_EQ(last.batch_size, 3);
  EXPECT_TRUE(first.values.same_storage(last.values));
}

TEST_F(Batching, CopiesEachElementOnceWhateverItsStridesAndKind) {
  const auto model = spawn_dynamic(3);
  const auto square = floats(node(), {1, 2, 3, 4}).reshape({2, 2}).unwrap();
  auto unique = square.clone().unwrap();
  const auto shared = square.clone().unwrap().share();
  const auto before = node().stats().bytes_copied;
  auto transposed = model.ask(Value(square.transpose(0, 1).unwrap()));
  auto second = model.ask(Value(std::move(unique)));
  const auto third = model.ask(Value(shared)).get().unwrap();
  EXPECT_EQ(node().stats().bytes_copied - before, 3 * square.nbytes());
  EXPECT_THAT(values_of(transposed.get()->to<Tensor>().unwrap()), ElementsAre(1, 3, 2, 4));
  EXPECT_THAT(values_of(second.get()->to<Tensor>().unwrap()), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(values_of(third.to<Tensor>().unwrap()), ElementsAre(1, 2, 3, 4));
}

struct Observation {
  std::map<std::string, std::vector<Tensor>> cameras;
  std::variant<std::string, Tensor> goal;
  float reward;
  bool is_first;
  std::string mode;
};
BATON_MESSAGE(Observation, cameras, goal, reward, is_first, mode)

TEST_F(Batching, StacksNestedTensorsAndNumbersAndPassesStringsOnce) {
  std::vector<double> rewards;
  const auto model = spawn_dynamic(2, [&](Value batch, Context& /*context*/) {
    const auto column = batch["reward"].get_if<TensorMut>()->span<double>().unwrap();
    rewards.assign(column.begin(), column.end());
    return batch;
  });
  const auto observe = [&](float number) {
    const Tensor empty = node().tensor<float>({0, 3}).unwrap().freeze();
    return model.ask(Value::from(Observation{{{"left", {empty, floats(node(), {number, 0})}}},
                                             floats(node(), {-number}),
                                             number,
                                             number == 1,
                                             "fast"})
                         .unwrap());
  };
  auto first = observe(1);
  const auto reply = observe(5).get().unwrap();
  EXPECT_THAT(rewards, ElementsAre(1, 5));
  EXPECT_THAT(reply["cameras"]["left"][0].to<Tensor>()->shape(), ElementsAre(0, 3));
  EXPECT_THAT(values_of(*reply["cameras"]["left"][1].to<Tensor>()), ElementsAre(5, 0));
  EXPECT_THAT(values_of(std::get<1>(*reply["goal"].to<decltype(Observation::goal)>())),
              ElementsAre(-5));
  EXPECT_EQ(*reply["mode"].to<std::string>(), "fast");
  const auto is_first = first.get().unwrap()["is_first"].to<Tensor>().unwrap();
  EXPECT_TRUE(*is_first.at<bool>({}).unwrap());
}

TEST_F(Batching, RequestsThatDifferInMoreThanElementsNeverShareABatch) {
  const auto model = spawn_dynamic(2);
  const auto pair = floats(node(), {1, 2});
  const auto variants = [&] {
    using Named = std::map<std::string, Tensor>;
    using Either = std::variant<Tensor, Scaled>;
    Value::List all;
    all.emplace_back(pair);
    all.emplace_back(floats(node(), {1, 2, 3}));
    all.emplace_back(node().tensor<int>({2}).unwrap());
    all.emplace_back(1);
    all.emplace_back(1.0);
    all.push_back(*Value::from(Named{{"a", pair}}));
    all.push_back(*Value::from(Named{{"b", pair}}));
    all.push_back(*Value::from(std::tuple(pair)));
    all.push_back(*Value::from(std::tuple(pair, std::string("a"))));
    all.push_back(*Value::from(std::tuple(pair, std::string("b"))));
    all.push_back(*Value::from(Scaled{pair, 1}));
    all.push_back(*Value::from(Either(pair)));
    all.push_back(*Value::from(Either(pair)));
    all.back().get_if<Value::Alternative>()->from_another_host = true;
    all.push_back(*Value::from(Either(Scaled{pair, 1})));
    return all;
  };
  std::vector<Future<Value>> waiting;
  for (Value& request : variants()) waiting.push_back(model.ask(std::move(request)));
  ASSERT_TRUE(model.ask(Value()).get().is_err());  // It has taken all that came before.
  EXPECT_TRUE(std::ranges::none_of(waiting, &Future<Value>::is_ready));
  for (std::size_t index = 0; Value & request : variants()) {
    EXPECT_TRUE(model.ask(std::move(request)).get().is_ok());
    EXPECT_TRUE(waiting[index++].is_ready());
  }
}

TEST_F(Batching, MalformedRequestFailsAloneEvenIfItComesFirst) {
  const auto scaler = node().spawn<Scaler>(2U).unwrap();
  auto too_long = scaler.ask(floats(node(), {1, 2, 3}));
  auto integers = scaler.ask(node().tensor<int>({2}).unwrap().freeze());
  auto good = ask(scaler, 1);
  EXPECT_EQ(ask(scaler, 2).get().unwrap().batch_size, 2);
  EXPECT_THAT(values_of(good.get().unwrap().values), ElementsAre(2, 20));
  scaler.tell(Flush{}).unwrap();
  EXPECT_TRUE(fails_with(too_long.get(), ErrorKind::failed, "a request is a pair"));
  EXPECT_TRUE(fails_with(integers.get(), ErrorKind::type_mismatch, "i32"));
}

TEST_F(Batching, RefusesAtOnceWhatCannotBeStacked) {
  const auto model = spawn_dynamic(2);
  const auto refuses = [&](Result<Value> request, std::string_view words) {
    return fails_with(model.ask(*std::move(request)).get(), ErrorKind::invalid_argument, words);
  };
  EXPECT_TRUE(refuses(Value("text"), "no tensor or number"));
  EXPECT_TRUE(refuses(Value(Value::Bytes(3)), "bytes cannot be stacked"));
  EXPECT_TRUE(refuses(Value::from(std::vector{1, 2}), "a vector of numbers"));
  EXPECT_TRUE(refuses(Value::from(Outlive{model}), "\"other\": a ref"));
  EXPECT_TRUE(refuses(Value::from(std::map<std::pair<int, int>, int>{{{1, 2}, 3}}), "keys"));
  Value deep = 1;
  for (int level = 0; level < 65; ++level) {
    deep = Value::Alternative{"level", std::make_unique<Value>(std::move(deep))};
  }
  EXPECT_TRUE(refuses(std::move(deep), "more than 64 levels"));
  EXPECT_THAT(node().spawn<Scaler>(0U).error().message(),
              ::testing::HasSubstr("max_size is from 1 to 65536"));
}

TEST_F(Batching, OutputsNeedARowForEachCaller) {
  const auto outcome = [&](Value outputs) {
    const auto model =
        spawn_dynamic(1, [&](Value /*batch*/, Context& /*context*/) { return std::move(outputs); });
    return model.ask(Value(1)).get();
  };
  EXPECT_TRUE(fails_with(outcome(*Value::from(Scaled{floats(node(), {1, 2}), 0})),
                         ErrorKind::type_mismatch,
                         "\"values\": the shape [2] does not begin with 1"));
  EXPECT_TRUE(fails_with(outcome(node().tensor<int>({}).unwrap()), ErrorKind::type_mismatch,
                         "the shape []"));
  EXPECT_TRUE(fails_with(outcome(7), ErrorKind::type_mismatch, "there is no tensor"));
  EXPECT_TRUE(outcome(Value()).unwrap().is_none());
}

struct Labelled {
  Tensor score;
  std::vector<std::string> labels;
  std::vector<int> ranks;
  std::vector<Tensor> boxes;
};
BATON_MESSAGE(Labelled, score, labels, ranks, boxes)

/// Answers a batch of two with `outputs`.
struct Labeller {
  using Accepts = Messages<Tensor>;

  explicit Labeller(Labelled outputs)
      : batcher({.max_size = 2, .max_delay = Timeout::never()},
                [given = std::move(outputs)](const Tensor& /*batch*/) { return given; }) {}
  Future<Labelled> handle(Tensor row, Context& context) {
    return batcher.add(std::move(row), context);
  }

  Batcher<Tensor, Labelled> batcher;
};

TEST_F(Batching, VectorsAreSplitAmongTheCallersOrRefused) {
  const auto pair = floats(node(), {1, 2});
  const auto second_reply = [&](Labelled outputs) {
    const auto model = node().spawn<Labeller>(std::move(outputs)).unwrap();
    const auto first = model.ask(pair);
    return model.ask(pair).get();
  };
  const auto own =
      second_reply({pair, {"a", "b"}, {3, 4}, {pair, floats(node(), {5, 6, 7})}}).unwrap();
  EXPECT_THAT(own.labels, ElementsAre("b"));
  EXPECT_THAT(own.ranks, ElementsAre(4));
  ASSERT_EQ(own.boxes.size(), 1);
  EXPECT_THAT(values_of(own.boxes[0]), ElementsAre(5, 6, 7));
  EXPECT_EQ(second_reply({.score = pair, .boxes = {pair, pair, pair}})->boxes.size(), 3);

  EXPECT_TRUE(fails_with(second_reply({.score = pair, .ranks = {1, 2, 3}}),
                         ErrorKind::type_mismatch, "\"ranks\": the list has 3 items for 2"));
  EXPECT_TRUE(fails_with(second_reply({.score = pair, .boxes = {pair, pair}}),
                         ErrorKind::type_mismatch, "both the list and its tensors"));
}

TEST_F(Batching, CallerOfAValueGetsItsItemOfAList) {
  const auto model = spawn_dynamic(2, [](const Value& /*batch*/, Context& /*context*/) {
    return Value::from(std::vector<std::string>{"a", "b"});
  });
  auto first = model.ask(Value(1));
  EXPECT_EQ(model.ask(Value(2)).get()->to<std::string>().unwrap(), "b");
  EXPECT_EQ(first.get()->to<std::string>().unwrap(), "a");
}

TEST_F(Batching, EnumsAreStackedAsNumbersAndServeAsKeys) {
  enum class Side : std::uint8_t { left, right };
  const auto model = spawn_dynamic(2);
  const auto first = model.ask(*Value::from(std::map<Side, Side>{{Side::left, Side::left}}));
  const auto reply = model.ask(*Value::from(std::map<Side, Side>{{Side::left, Side::right}})).get();
  const auto row = reply->to<std::map<Side, Tensor>>().unwrap().at(Side::left);
  EXPECT_EQ(*row.at<std::uint64_t>({}).unwrap(), 1);
}

TEST_F(Batching, WeightsChangeBetweenBatchesAndNeverWithinOne) {
  const auto scaler = node().spawn_process<Scaler>(2U).unwrap();
  std::array futures{ask(scaler, 1), ask(scaler, 1), ask(scaler, 1)};
  scaler.tell(Factor{5}).unwrap();
  EXPECT_THAT(values_of(ask(scaler, 1).get().unwrap().values), ElementsAre(5, 50));
  EXPECT_THAT(values_of(futures[1].get().unwrap().values), ElementsAre(2, 20));
  EXPECT_THAT(values_of(futures[2].get().unwrap().values), ElementsAre(5, 50));
}

TEST_F(Batching, DeadCallerGetsNoRow) {
  const auto scaler = node().spawn_process<Scaler>(8U).unwrap();
  const auto client = node().spawn_process<Client>().unwrap();
  client.ask(scaler).get().unwrap();
  auto alive = ask(scaler, 1);
  scaler.ask(Outlive{client}).get().unwrap();
  client.kill();
  const auto reply = alive.get().unwrap();
  EXPECT_EQ(reply.batch_size, 1);
  EXPECT_THAT(values_of(reply.values), ElementsAre(2, 20));
}

TEST_F(Batching, ModelsErrorFailsOneBatch) {
  const auto scaler = node().spawn_process<Scaler>(2U).unwrap();
  std::array futures{ask(scaler, kRefused), ask(scaler, 1), ask(scaler, 1), ask(scaler, 1)};
  EXPECT_TRUE(fails_with(futures[0].get(), ErrorKind::unsupported, "the model refuses"));
  EXPECT_TRUE(fails_with(futures[1].get(), ErrorKind::unsupported, "the model refuses"));
  EXPECT_TRUE(futures[2].get().is_ok());
}

TEST_F(Batching, ModelsExceptionEndsItsActorAndReachesEveryCaller) {
  const auto scaler = node().spawn<Scaler>(2U).unwrap();
  auto of_another_batch = scaler.ask(floats(node(), {1}));
  for (auto& future : std::array{ask(scaler, kFatal), ask(scaler, 1)}) {
    EXPECT_TRUE(fails_with(future.get(), ErrorKind::closed, "the model has broken"));
  }
  EXPECT_TRUE(fails_with(of_another_batch.get(), ErrorKind::closed, "ended before"));
  EXPECT_EQ(scaler.join().unwrap().cause, Cause::error);
}

TEST_F(Batching, ModelsDeathReachesCallersThatWait) {
  const auto scaler = node().spawn_process<Scaler>(2U).unwrap();
  auto waiting = ask(scaler, 1);
  scaler.ask(Factor{1}).get().unwrap();
  scaler.kill();
  EXPECT_TRUE(fails_with(waiting.get(), ErrorKind::closed, "Scaler\" was killed"));
}

TEST_F(Batching, BatchThatDoesNotFitThePoolFailsItsCallers) {
  const auto scaler = node().spawn_process<Scaler>({.pool_bytes = 8 << 20}, 1U).unwrap();
  const auto huge = floats(node(), {1}).expand({4 << 20}).unwrap();
  EXPECT_TRUE(fails_with(scaler.ask(huge).get(), ErrorKind::exhausted, "cannot make the batch"));
  EXPECT_TRUE(ask(scaler, 1).get().is_ok());
}

TEST_F(Batching, OneOpenBatchTooManyHasTheOldestRun) {
  const auto model = spawn_dynamic(2);
  std::vector<Future<Value>> futures;
  for (std::size_t size = 0; size <= BatchOptions::kMaxOpenBatches; ++size) {
    futures.push_back(model.ask(Value(floats(node(), std::vector<float>(size)))));
  }
  EXPECT_TRUE(futures[0].get().is_ok());
  EXPECT_FALSE(futures[1].is_ready());
}

TEST(BatchingDeadline, CountsFromTheFirstRequestOfEachBatch) {
  testing::ManualNode manual;
  const auto scaler = manual.node().spawn<Scaler>(3U, 10ms).unwrap();
  const auto ask = [&] { return scaler.ask(floats(manual.node(), {1, 2})); };
  const std::array full{ask(), ask(), ask()};
  manual.advance(6ms);
  EXPECT_TRUE(full[0].is_ready());
  auto first = ask();
  manual.advance(6ms);
  const auto second = ask();
  manual.advance(3ms);
  EXPECT_FALSE(first.is_ready());
  manual.advance(1ms);
  ASSERT_TRUE(second.is_ready());
  EXPECT_EQ(first.get().unwrap().batch_size, 2);
}

TEST(BatchingDeadline, OfZeroTakesWhatIsInTheMailbox) {
  testing::ManualNode manual;
  const auto scaler = manual.node().spawn<Scaler>(3U, 0ms).unwrap();
  std::vector<Future<Scaled>> futures;
  while (futures.size() < 5) futures.push_back(scaler.ask(floats(manual.node(), {1, 2})));
  manual.run_until_idle();
  ASSERT_TRUE(futures[4].is_ready());
  EXPECT_EQ(futures[0].get().unwrap().batch_size, 3);
  EXPECT_EQ(futures[4].get().unwrap().batch_size, 2);
}

TEST_F(Batching, VectorsOfNumbersArePaddedAndStringsComeInAList) {
  const BatchOptions options{
      .max_size = 2, .max_delay = Timeout::never(), .pad = {{"0", -1}}, .as_list = {"1"}};
  const Dynamic::Model model = [](Value batch, Context& /*context*/) -> Result<Value> {
    const auto padded = BATON_TRY(batch[0]["values"].get_if<TensorMut>()->span<std::int64_t>());
    EXPECT_THAT(std::vector(padded.begin(), padded.end()), ElementsAre(7, -1, 8, 9));
    EXPECT_THAT(*batch[1].to<std::vector<std::string>>(), ElementsAre("one", "two"));
    return std::move(batch[0]);
  };
  const auto dynamic = node().spawn<Dynamic>(options, model).unwrap();
  const auto ask = [&](std::vector<int> tokens, std::string text) {
    return dynamic.ask(*Value::from(std::tuple(std::move(tokens), std::move(text))));
  };
  auto first = ask({7}, "one");
  const auto second = ask({8, 9}, "two");
  const auto row = first.get()->to<Tensor>().unwrap();
  EXPECT_EQ(row.shape(), Shape({1}));
}

using BatchingOnGpu = GpuTest;

Result<Value> add_one(Value batch, Context& /*context*/) {
  slow_add(*batch[0].get_if<TensorMut>(), 1);
  return batch;
}

struct GpuModel : Dynamic {
  explicit GpuModel(bool gathers_on_gpu)
      : Dynamic({.max_size = 2,
                 .max_delay = Timeout::never(),
                 .device = gathers_on_gpu ? std::optional(cuda(0)) : std::nullopt},
                add_one) {}
};

TEST_F(BatchingOnGpu, RowsFollowTheCallersWorkAndTheModels) {
  const auto model = node().spawn_process<GpuModel>(false).unwrap();
  const auto ask = [&](float value) {
    auto request = node().tensor<float>({2}, cuda(0)).unwrap();
    fill(request, 0);
    slow_add(request, value);
    return model.ask(*Value::from(std::tuple(std::move(request))));
  };
  auto first = ask(10);
  const auto row = ask(20).get().unwrap()[0].to<Tensor>().unwrap();
  EXPECT_EQ(row.device(), cuda(0));
  EXPECT_THAT(values_of(row), ElementsAre(21, 21));
  EXPECT_THAT(values_of(*first.get().unwrap()[0].to<Tensor>()), ElementsAre(11, 11));
}

TEST_F(BatchingOnGpu, HostRequestsAndTheirNumbersAreGatheredOnTheGpu) {
  const auto model = node().spawn_process<GpuModel>(true).unwrap();
  const auto ask = [&](float value) {
    return model.ask(*Value::from(std::tuple(floats(node(), {value, 0}), value)));
  };
  const auto first = ask(10);
  const auto [row, number] = ask(20).get()->to<std::tuple<Tensor, Tensor>>().unwrap();
  EXPECT_EQ(row.device(), cuda(0));
  EXPECT_THAT(values_of(row), ElementsAre(21, 1));
  EXPECT_EQ(number.device(), cuda(0));
  const auto on_host = number.to(cpu()).unwrap();
  EXPECT_EQ(*on_host.at<double>({}).unwrap(), 20);
}

TEST_F(BatchingOnGpu, RequestsArePaddedOnTheGpu) {
  const BatchOptions options{.max_size = 2,
                             .max_delay = Timeout::never(),
                             .device = cuda(0),
                             .pad = {{"", -1}},
                             .pad_side = PadSide::left,
                             .result_side = PadSide::right};
  const auto model = node().spawn<Dynamic>(options, echo).unwrap();
  auto first = model.ask(Value(floats(node(), {1, 2})));
  const auto second = model.ask(Value(floats(node(), {3, 4, 5})));
  const auto row = first.get()->to<Tensor>().unwrap();
  EXPECT_EQ(row.device(), cuda(0));
  EXPECT_THAT(values_of(row), ElementsAre(-1, 1));
}

}  // namespace
}  // namespace baton::test

int main(int argc, char** argv) {
  using namespace baton::test;  // NOLINT(google-build-using-namespace)
  return gpu_main<Scaler, Client, GpuModel>(argc, argv);
}
