#pragma once

#include <ostream>

#include "cli/src/timeline.hpp"

namespace baton::cli {

/// Writes Perfetto's own format, on the wall clock. Its ids are random, so the files of several
/// hosts can be joined end to end.
void write_perfetto(const Timeline& timeline, std::ostream& out);

}  // namespace baton::cli
