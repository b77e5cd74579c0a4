#pragma once

// The one way to include Cap'n Proto. It comes before any generated header.
//
// Clang 19 finds the string comparisons of version 0.9 ambiguous once they are written for `<=>`.
// So the feature is hidden while kj/string.h is read, after the standard headers that need it.

#include <initializer_list>

#if defined(__clang__)
#include <kj/array.h>
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wbuiltin-macro-redefined"
#pragma push_macro("__cpp_impl_three_way_comparison")
#undef __cpp_impl_three_way_comparison
#include <kj/string.h>
#pragma pop_macro("__cpp_impl_three_way_comparison")
#pragma clang diagnostic pop
#endif

#include <capnp/any.h>
#include <capnp/message.h>
#include <capnp/serialize.h>
#include <kj/exception.h>
