#pragma once

#include <memory>
#include <string>
#include <vector>

#include "patterns/src/collectives/place.hpp"
#include "patterns/src/collectives/tcp_connection.hpp"

namespace baton::detail::collectives {

/// Where rank 0 shows a text to the others, and each of them shows one to rank 0. No member waits.
/// Destroying it takes this rank's text away.
class Store {
 public:
  virtual ~Store() = default;

  /// In place of the one before.
  virtual Result<void> show(const std::string& text) = 0;

  /// Texts that are shown to this rank, oldest first. One may come again, or be from an earlier
  /// run.
  virtual Result<std::vector<std::string>> look() = 0;
};

std::unique_ptr<Store> open_file_store(std::string path, Place place);
Result<std::unique_ptr<Store>> open_tcp_store(HostPort endpoint, Place place);

}  // namespace baton::detail::collectives
