#include <baton/testing.hpp>

#include "tests/supervision/cast.hpp"
#include "tests/supervision/monitoring_cast.hpp"
#include "tests/supervision/restart_cast.hpp"

int main(int argc, char** argv) {
  return baton::testing::main<baton::test::Worker, baton::test::Diary, baton::test::Outsider,
                              baton::test::Collector, baton::test::Reporter, baton::test::Scribe,
                              baton::test::Agent, baton::test::Feeder>(argc, argv);
}
