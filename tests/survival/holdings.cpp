#include "tests/survival/holdings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ostream>

namespace baton::test {

std::ostream& operator<<(std::ostream& out, const Report& report) {
  return out << "process " << report.pid << " holds " << report.held << " tensors ("
             << report.damaged << " damaged), with " << report.live_blocks << " blocks live, "
             << report.borrowed_blocks << " borrowed and " << report.pinned_bytes
             << " bytes pinned";
}

void Holdings::handle(Scribble, Context& context) {
  std::vector<TensorMut> taken;
  for (std::int64_t bytes = 1 << 18; bytes >= 64; bytes /= 8) {
    while (auto tensor = context.node().try_tensor<std::uint8_t>({bytes})) {
      std::memset(tensor->data(), 0xEE, bytes);
      taken.push_back(std::move(*tensor));
    }
  }
}

Report Holdings::handle(Audit, Context& context) {
  const auto stats = context.node().stats();
  return {.pid = ::getpid(),
          .held = std::ssize(held),
          .damaged = std::ssize(held) - std::ranges::count_if(held, &Marked::is_intact),
          .live_blocks = stats.live_blocks,
          .borrowed_blocks = stats.borrowed_blocks,
          .pinned_bytes = stats.pinned_bytes,
          .bytes_copied = stats.bytes_copied};
}

}  // namespace baton::test
