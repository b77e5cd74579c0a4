#include "baton/detail/fork.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <vector>

namespace baton::detail {

Error Generation::error() {
  return {ErrorKind::closed,
          "this was inherited through fork() and belongs to the parent: make a new one in the "
          "child. Only refs, channel ends, replays, weights and tensors work in both"};
}

struct DescriptorTable::State {
  enum class Use : std::uint8_t { none, open, spared };

  State() {
    ::pthread_atfork([] { state().mutex.lock(); }, [] { state().resume_parent(); },
                     [] { state().enter_child(); });
  }

  void resume_parent() {
    std::ranges::replace(uses, Use::spared, Use::open);
    mutex.unlock();
  }

  void enter_child() {
    for (std::size_t fd = 0; fd < uses.size(); ++fd) {
      if (uses[fd] != Use::open) continue;
      ::close(static_cast<int>(fd));
      uses[fd] = Use::none;
    }
    ++Generation::count;
    mutex.unlock();
  }

  std::mutex mutex;
  std::vector<Use> uses;  // By descriptor.
};

DescriptorTable::State& DescriptorTable::state() {
  // Never destroyed: a tensor in a static variable may be dropped after this file's statics are.
  static State* const kState = std::make_unique<State>().release();
  return *kState;
}

DescriptorTable::DescriptorTable() : state_(state()), lock_(state_.mutex) {}

void DescriptorTable::add(int fd) {
  const auto index = static_cast<std::size_t>(fd);
  state_.uses.resize(std::max(state_.uses.size(), index + 1));
  state_.uses[index] = State::Use::open;
}

void DescriptorTable::remove(int fd) noexcept { state_.uses[fd] = State::Use::none; }

void DescriptorTable::spare(int fd) noexcept { state_.uses[fd] = State::Use::spared; }

bool DescriptorTable::is_spared(int fd) const noexcept {
  return state_.uses[fd] == State::Use::spared;
}

}  // namespace baton::detail
