#include "transport/src/os/ids.hpp"

#include <sys/random.h>

#include <cerrno>
#include <system_error>

namespace baton::detail {

// Not `std::random_device`: which sources it knows depends on how the loaded libstdc++ was built.
std::uint64_t random_id() {
  while (true) {
    std::uint64_t bits = 0;
    if (::getrandom(&bits, sizeof(bits), 0) < 0 && errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "getrandom");
    }
    if (const auto id = bits >> (64 - kIdBits); id != 0) return id;
  }
}

}  // namespace baton::detail
