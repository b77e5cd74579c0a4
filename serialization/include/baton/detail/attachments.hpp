#pragma once

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "baton/detail/byte_buffer.hpp"
#include "baton/detail/payload_format.hpp"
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

/// An actor ref or a channel end.
class Attachment {
 public:
  virtual ~Attachment();
};

/// Filled while a message is written.
struct OutTable {
  OutTable() noexcept {}  // NOLINT(modernize-use-equals-default): that would clear the buffers.

  struct Entry {
    Storage* storage;  ///< Not owned: the message being written keeps it alive.
    bool shared;       ///< Some `SharedTensor` of the message names it.
  };

  using StorageIndices = std::unordered_map<const Storage*, std::size_t>;

  SmallVector<Entry, 4> storages;  ///< One entry for each distinct storage.
  std::vector<std::shared_ptr<Attachment>> references;
  std::optional<Error> error;      ///< The first failure. With one, what was written is incomplete.
  bool from_another_host = false;  ///< Some of what was written came from one.

  std::uint32_t depth = 0;                          ///< How deep its containers nest.
  std::unique_ptr<StorageIndices> storage_indices;  ///< Only once there are many.
  ByteBuffer payload;
};

/// Filled before a message is read. Reading copies the handles, and leaves them there.
struct InTable {
  SmallVector<StorageRef, 4> storages;
  std::vector<std::shared_ptr<Attachment>> references;
  bool from_another_host = false;

  // The reader's own state.
  const std::byte* end = nullptr;  ///< Of the payload.
  /// How many more bytes may be read, so that cells which share their contents cannot pass for a
  /// much larger message.
  std::int64_t readable = 0;
  std::size_t expanded_bytes = 0;  ///< What the compact forms that have been read stand for.
  std::forward_list<std::vector<Cell>> unpacked_lists;
};

}  // namespace baton::detail
