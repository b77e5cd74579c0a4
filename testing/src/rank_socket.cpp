#include "testing/src/rank_socket.hpp"

#include <climits>
#include <cstring>
#include <thread>

namespace baton::detail {
namespace {

/// The file's name and the text follow it.
struct Header {
  RankMessage::Kind kind{};
  RankMessage::Job job;
  int severity = 0;
  int line = 0;
  std::size_t file_bytes = 0;
};
static_assert(std::is_trivially_copyable_v<Header>);

}  // namespace

void RankSocket::send(const RankMessage& message) const {
  const auto file = message.file.substr(0, PATH_MAX);
  const Header header{message.kind, message.job, message.severity, message.line, file.size()};
  const auto bytes = std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + file +
                     message.text.substr(0, RankMessage::kMaxTextBytes);
  const int descriptor = message.socket.fd().get();
  while (true) {
    const auto sent =
        socket_.send(std::as_bytes(std::span(bytes)), {&descriptor, descriptor < 0 ? 0U : 1U});
    if (sent.is_ok() || sent.error().kind() != ErrorKind::full) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

Result<std::optional<RankMessage>> RankSocket::receive(Deadline deadline) const {
  std::string bytes(sizeof(Header) + PATH_MAX + RankMessage::kMaxTextBytes, '\0');
  std::optional<Socket::Datagram> datagram;
  while (true) {
    datagram = BATON_TRY(socket_.peek(std::as_writable_bytes(std::span(bytes))));
    if (datagram) break;
    if (!socket_.wait_readable(deadline)) return std::nullopt;
  }
  socket_.pop();

  Header header;
  std::memcpy(&header, bytes.data(), sizeof(header));
  const auto text_at = sizeof(header) + header.file_bytes;
  if (header.file_bytes > PATH_MAX || text_at > datagram->size) {
    return Error(ErrorKind::malformed, "something else has written to a rank's socket");
  }
  RankMessage message{.kind = header.kind,
                      .job = header.job,
                      .severity = header.severity,
                      .line = header.line,
                      .file = bytes.substr(sizeof(header), header.file_bytes),
                      .text = bytes.substr(text_at, datagram->size - text_at)};
  if (!datagram->descriptors.empty()) message.socket = Socket(std::move(datagram->descriptors[0]));
  return message;
}

}  // namespace baton::detail
