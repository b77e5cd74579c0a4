#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

namespace baton::detail {

/// Descriptors, mappings of Baton's, threads and children: for each, what tells it from any other,
/// and the words for it.
using Resources = std::map<std::string, std::string>;

/// What this process has now. Throws if /proc cannot be read.
Resources current_resources();

/// What it has now, and did not have `before`, but for what is exempt.
Resources resources_since(const Resources& before);

/// While it lives, these are no leak: they are meant to outlast the test that made them.
class Exemption {
 public:
  explicit Exemption(Resources resources);
  Exemption(const Exemption&) = delete;
  Exemption& operator=(const Exemption&) = delete;
  ~Exemption();

 private:
  Resources resources_;
};

struct Thread {
  pid_t id = 0;
  std::string name;
};

std::vector<Thread> current_threads();

}  // namespace baton::detail
