#pragma once

#include <string>

#include "baton/result.hpp"

namespace baton::detail::safetensors {

/// The name of the index or the single file that is the checkpoint in `folder`. Among several, it
/// takes the one with the name that Transformers or Diffusers loads by default. Fails with
/// `not_found` for none, and with `invalid_argument` if that leaves a choice.
Result<std::string> find_checkpoint(const std::string& folder);

}  // namespace baton::detail::safetensors
