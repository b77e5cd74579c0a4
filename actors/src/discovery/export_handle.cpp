#include "actors/src/discovery/export_handle.hpp"

#include <fmt/core.h>

#include <array>
#include <cstring>

#include "serialization/src/frame.hpp"
#include "transport/src/peer/address.hpp"

// clang-format off: after Cap'n Proto itself.
#include <baton/schema/export.capnp.h>
// clang-format on

namespace baton::detail {
namespace {

constexpr std::size_t kMaxWords = TensorExport::kMaxBytes / sizeof(capnp::word);

Error not_a_handle() {
  return {ErrorKind::malformed, "these are not the bytes of a TensorExport, whole and unchanged"};
}

Result<ExportHandle> read(schema::Export::Reader reader) {
  if (reader.getMagic() != schema::EXPORT_MAGIC) return not_a_handle();
  if (reader.getVersion() != schema::EXPORT_VERSION) {
    return Error(ErrorKind::refused,
                 fmt::format("the export has format version {} and this node reads version {}: "
                             "build both programs with the same release of Baton",
                             reader.getVersion(), schema::EXPORT_VERSION));
  }
  const auto addresses = reader.getAddresses();
  if (addresses.size() == 0 || addresses.size() > ExportHandle::kMaxAddresses) {
    return not_a_handle();
  }
  ExportHandle handle{.node = reader.getNode(),
                      .key = {.high = reader.getKeyHigh(), .low = reader.getKeyLow()}};
  for (const auto address : addresses) {
    if (check_address(to_view(address)).is_err()) return not_a_handle();
    handle.addresses.emplace_back(to_view(address));
  }
  return handle;
}

}  // namespace

std::vector<std::byte> ExportHandle::to_bytes() const {
  capnp::MallocMessageBuilder message(kMaxWords);
  auto root = message.initRoot<schema::Export>();
  root.setMagic(schema::EXPORT_MAGIC);
  root.setVersion(schema::EXPORT_VERSION);
  root.setNode(node);
  root.setKeyHigh(key.high);
  root.setKeyLow(key.low);
  auto list = root.initAddresses(static_cast<unsigned>(addresses.size()));
  for (unsigned index = 0; const auto& address : addresses) list.set(index++, address);
  const auto words = capnp::messageToFlatArray(message);
  const auto bytes = std::as_bytes(std::span(words.begin(), words.size()));
  return {bytes.begin(), bytes.end()};
}

Result<ExportHandle> ExportHandle::from_bytes(std::span<const std::byte> bytes) {
  const auto count = bytes.size() / sizeof(capnp::word);
  if (count == 0 || count > kMaxWords || bytes.size() % sizeof(capnp::word) != 0) {
    return not_a_handle();
  }
  std::array<capnp::word, kMaxWords> words{};
  std::memcpy(static_cast<void*>(words.data()), bytes.data(), bytes.size());
  try {
    capnp::FlatArrayMessageReader message(kj::arrayPtr(words.data(), count), reader_options(count));
    if (message.getEnd() != words.data() + count) return not_a_handle();
    return read(message.getRoot<schema::Export>());
  } catch (const kj::Exception&) {
    return not_a_handle();
  }
}

}  // namespace baton::detail
