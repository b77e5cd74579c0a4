#include <baton/message.hpp>

// Each macro swaps one right line for a wrong one.
struct Span {
  const int first;
#ifdef UNSUPPORTED_FIELD
  const int* last;
#else
  const int last;
#endif
};

#ifdef FIELDS_OUT_OF_ORDER
BATON_MESSAGE(Span, last, first);
#else
BATON_MESSAGE(Span, first, last);
#endif

struct Job {
  int id;
  std::optional<int> retries;
  void* cache;
};
#ifdef MISSING_FIELD
BATON_MESSAGE(Job, id, retries);
#elif defined(MISSING_BESIDE_A_MARK)
BATON_MESSAGE(Job, id, BATON_LEFT_OUT(cache));
#elif defined(MARK_WITHOUT_NAMES)
BATON_MESSAGE(Job, id, retries, BATON_LEFT_OUT());
#else
BATON_MESSAGE(Job, id, retries, BATON_LEFT_OUT(cache));
#endif

template <class T>
struct Box {
  T first, second;
};
template <class T>
#ifdef MISSING_FROM_A_TEMPLATE
BATON_MESSAGE_NAMED(Box<T>, "Box", first);
#else
BATON_MESSAGE_NAMED(Box<T>, "Box", first, second);
#endif
static_assert(baton::Message<Box<int>>);

class Counter {
 public:
  int count() { return ++calls_; }
  int step = 0;

 private:
  int calls_ = 0;
};
#ifdef UNMARKED_PRIVATE_FIELD
BATON_MESSAGE(Counter, step);
#else
BATON_MESSAGE(Counter, step, BATON_LEFT_OUT());
#endif

baton::Result<Span> read_span(const baton::detail::Reader& reader) {
  return baton::detail::decode<Span>(reader);
}
