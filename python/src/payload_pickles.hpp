#pragma once

#include "baton/value.hpp"

// A sender cannot know that its message is to be stacked or split, and so pickles one that has any
// mapping but a dict. A receiver that needs the parts opens that pickle.

namespace baton::python {

/// Anywhere in it: a future's reply among a call's arguments may be a pickle by itself.
bool holds_pickle(Value& payload);

/// `payload` encoded anew, with `labels_mappings`. It is still a pickle if it holds something else
/// that has no form. It takes the GIL, and gives what decoding raises as an error.
Result<Value> without_pickles(Value payload);

}  // namespace baton::python
