#include <baton/generator.hpp>
#include <baton/node.hpp>

namespace {

struct Counter {
  using Accepts = baton::Messages<int, bool, std::monostate>;
  baton::Generator<int> handle(std::monostate /*any*/);
  void handle(int /*number*/, baton::Context& context) {
#ifdef CONTEXT_TELL_UNACCEPTED
    context.tell(context.self<Counter>(), std::string("one"));
#else
    context.tell(context.self<Counter>(), true);
#endif
  }
#ifndef MISSING_HANDLER
  void handle(bool /*flag*/) {}
#else
  void handle(bool /*flag*/, baton::Context& /*context*/) = delete;
#endif
};

}  // namespace

int main() {
  const auto counter = baton::Node::start().unwrap().spawn<Counter>().unwrap();
#ifdef ASK_OF_A_GENERATOR
  static_cast<void>(counter.ask(std::monostate{}));
#endif
#ifdef TELL_UNACCEPTED
  counter.tell(1.5).unwrap();
#endif
#ifdef INTERFACE_WITH_ANOTHER_REPLY
  const baton::ActorRef<baton::Interface<baton::Handles<int, int>>> narrow = counter;
#else
  const baton::ActorRef<baton::Interface<baton::Handles<int>>> narrow = counter;
#endif
#ifdef INTERFACE_WITHOUT_THE_MESSAGE
  narrow.tell(true).unwrap();
#endif
}
