#include "tests/actors/finisher.hpp"

int main(int argc, char** argv) {
  using namespace baton::test;  // NOLINT(google-build-using-namespace)
  return baton::testing::main<Puppet, Keeper, Fussy, Ancestor, Agent, Finisher>(argc, argv);
}
