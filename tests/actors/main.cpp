#include "tests/actors/finisher.hpp"
#include "tests/actors/narrator.hpp"

int main(int argc, char** argv) {
  using namespace baton::test;  // NOLINT(google-build-using-namespace)
  return baton::testing::main<Puppet, Keeper, Fussy, Ancestor, Agent, Finisher, Narrator>(argc,
                                                                                          argv);
}
