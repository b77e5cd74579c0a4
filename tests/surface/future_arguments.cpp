#include "tests/surface/surface.hpp"

namespace surface {

TEST_F(Surface, FuturesAsMessages) {
  const AdderRef source = node().spawn<Adder>(1).unwrap();
  const AdderRef adder = node().spawn<Adder>(0).unwrap();
  const Adding adding = adder;
  CHECK(adder.tell(source.ask(0)).is_ok() && adding.tell(source.ask(0), 60s).is_ok());
  CHECK(adding.ask(adder.ask(source.ask(0)), 60s).get().unwrap() == 6);
}

}  // namespace surface
