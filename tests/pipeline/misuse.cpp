#include <baton/pipeline.hpp>

using baton::Tensor;
using baton::TensorMut;

template <class T>
struct Source {
  std::optional<T> produce() { return std::nullopt; }
};

template <class T>
struct Sink {
  void consume(T /*item*/) {}
};

struct Endless {
  int produce() { return 0; }
};

void build(const baton::Node& node) {
#if defined(LOSSLESS_WITH_ONE_OWNER)
  (void)baton::Pipeline(node).producer<Source<std::vector<TensorMut>>>().lossless();
#elif defined(WRONG_ITEM)
  (void)baton::Pipeline(node).producer<Source<Tensor>>().consumer<Sink<int>>();
#elif defined(ONE_OWNER_TO_TWO_CONSUMERS)
  using Writer = Sink<TensorMut>;
  (void)baton::Pipeline(node).producer<Source<TensorMut>>().consumer<Writer>().consumer<Writer>();
#elif defined(PRODUCER_WITHOUT_OPTIONAL)
  (void)baton::Pipeline(node).producer<Endless>();
#else
  (void)baton::Pipeline(node).producer<Source<Tensor>>().lossless().consumer<Sink<Tensor>>();
#endif
}
