#include <baton/testing.hpp>

#include "tests/learning/cast.hpp"

int main(int argc, char** argv) {
  using namespace baton::test;  // NOLINT(google-build-using-namespace)
  return baton::testing::main<Subscriber, Trainer, Player, baton::Replay>(argc, argv);
}
