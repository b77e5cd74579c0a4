#pragma once

// One service, as two builds of it have it.

#include <baton/baton.hpp>
#include <map>
#include <string>
#include <vector>

struct Delete {
  int id;
};
BATON_MESSAGE(Delete, id)

namespace users::inline v1 {
struct Delete {
  int id;
};
BATON_MESSAGE(Delete, id)
}  // namespace users::inline v1

namespace orders {
struct Delete {
  int id;
};
BATON_MESSAGE(Delete, id)
}  // namespace orders

namespace service {

#ifdef SECOND_BUILD
enum class Mode : std::uint8_t { draft, slow, fast };
#else
enum class Mode : std::uint8_t { fast, slow, retired };
#endif

struct Job {
  std::map<Mode, int> costs;
  int attempts = 1;
};
BATON_MESSAGE(Job, costs, BATON_LEFT_OUT(attempts))

struct Users {
  using Accepts = baton::Messages<users::Delete, Mode, std::vector<Job>>;

  std::string handle(users::Delete /*request*/) { return "user"; }
  Mode handle(Mode mode) { return mode == Mode::fast ? Mode::slow : Mode::fast; }
  int handle(const std::vector<Job>& jobs) {
    return jobs.at(0).attempts * jobs.at(0).costs.at(Mode::fast);
  }
};

}  // namespace service
