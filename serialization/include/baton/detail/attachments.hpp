#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "baton/detail/small_vector.hpp"
#include "baton/detail/storage.hpp"
#include "baton/error.hpp"

// What travels beside an encoded message. The message names each entry by its index.

namespace baton::detail {

/// The limits of one message. A tensor's bytes are no part of its size.
inline constexpr std::size_t kMaxMessageBytes = std::size_t{64} << 20;
inline constexpr std::size_t kMaxNesting = 64;
inline constexpr std::size_t kMaxStorages = std::size_t{1} << 20;
inline constexpr std::size_t kMaxReferences = 65'536;

/// What the holders of a tensor may do with it. The numbers travel and never change.
enum class Rights : std::uint8_t { frozen = 0, unique = 1, shared = 2 };

/// An actor ref or a channel end.
class Attachment {
 public:
  virtual ~Attachment();
};

/// Filled while a message is written.
struct OutTable {
  struct Entry {
    Storage* storage;  ///< Not owned: the message being written keeps it alive.
    bool shared;       ///< Some `SharedTensor` of the message names it.
  };

  using StorageIndices = std::unordered_map<const Storage*, std::size_t>;

  SmallVector<Entry, 4> storages;  ///< One entry for each distinct storage.
  std::vector<std::shared_ptr<Attachment>> references;
  std::optional<Error> error;      ///< The first failure. With one, what was written is incomplete.
  bool from_another_host = false;  ///< Some of what was written came from one.

  // The writer's own state, reset by `make_writer`.
  std::size_t bytes = 0;                            ///< No less than the encoded size.
  std::unique_ptr<StorageIndices> storage_indices;  ///< Only once there are many.
};

/// Filled before a message is read. Reading copies the handles and leaves the table as it is.
struct InTable {
  SmallVector<StorageRef, 4> storages;
  std::vector<std::shared_ptr<Attachment>> references;
  bool from_another_host = false;
};

}  // namespace baton::detail
