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

baton::Result<Span> read_span(const baton::detail::Reader& reader) {
  return baton::detail::decode<Span>(reader);
}
