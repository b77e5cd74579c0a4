#pragma once

#include <map>

#include "baton/error.hpp"
#include "baton/time.hpp"

namespace baton::detail {

class Core;

/// Logs why callers were not let in, so seldom that a stranger cannot flood the log. One thread
/// uses it at a time.
class RefusalLog {
 public:
  explicit RefusalLog(Core& core) : core_(core) {}

  void add(const Error& error);

 private:
  Core& core_;
  std::map<ErrorKind, Deadline> quiet_until_;
};

}  // namespace baton::detail
