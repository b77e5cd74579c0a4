#include <fmt/core.h>
#include <poll.h>

#include <optional>
#include <thread>

#include "baton/detail/parse_number.hpp"
#include "baton/detail/text.hpp"
#include "baton/detail/thread.hpp"
#include "patterns/src/collectives/control_plane.hpp"
#include "patterns/src/collectives/nonce.hpp"
#include "patterns/src/collectives/tcp_connection.hpp"

namespace baton::detail::collectives {
namespace {

std::string write_message(const ControlMessage& message) {
  return fmt::format("{} {} {} {}", static_cast<int>(message.kind), message.finished,
                     static_cast<int>(message.error), message.text);
}

Result<ControlMessage> read_message(int from, std::string_view text) {
  const auto kind = parse_number<std::uint8_t>(take_word(text));
  const auto finished = parse_number<std::uint64_t>(take_word(text));
  const auto error = parse_number<std::uint8_t>(take_word(text));
  if (!kind || !finished || !error) return Error(ErrorKind::malformed, "it has sent no note");
  return ControlMessage{ControlKind{*kind}, from, *finished, ErrorKind{*error}, std::string(text)};
}

/// A connection between every two ranks, and a thread that reads this rank's.
class TcpControlPlane final : public ControlPlane {
 public:
  TcpControlPlane(const Node& node, TcpListener listener, Sender<ControlMessage> inbox,
                  std::shared_ptr<AbortSignal> abort_signal)
      : node_(node),
        contact_(password_ + " " + listener.endpoint().to_text()),
        listener_(std::move(listener)),
        inbox_(std::move(inbox)),
        abort_signal_(std::move(abort_signal)) {}
  TcpControlPlane(const TcpControlPlane&) = delete;
  TcpControlPlane& operator=(const TcpControlPlane&) = delete;

  ~TcpControlPlane() override {
    for (const auto& connection : connections_) {
      if (connection) connection->shut_down();
    }
    if (reader_.joinable()) reader_.join();
  }

  [[nodiscard]] std::string contact() const override { return contact_; }

  /// Each rank calls those below it.
  Result<void> connect(Place place, const std::vector<std::string>& contacts,
                       WaitLimit& limit) override {
    connections_.resize(place.size);
    for (int rank = 0; rank < place.rank; ++rank) {
      std::string_view contact = contacts[rank];
      const auto password = take_word(contact);
      connections_[rank] = BATON_TRY(TcpConnection::connect(BATON_TRY(parse_endpoint(contact))));
      connections_[rank]->send(fmt::format("{} {}", password, place.rank));
    }
    while (true) {
      BATON_TRY(admit(place));
      const auto missing = BATON_TRY(find_missing(place, contacts));
      if (missing.empty()) break;
      if (limit.has_expired()) return limit.timed_out("a connection to " + missing);
      BATON_TRY(limit.pause(node_));
    }
    listener_.reset();
    reader_ = BATON_TRY(start_thread("baton-group", [this] { read_all(); }));
    return {};
  }

  Result<void> send(int to, ControlMessage message, Timeout timeout) override {
    if (!reader_.joinable()) return {};
    TcpConnection& connection = *connections_[to];
    connection.send(write_message(message));
    WaitLimit limit(timeout, {});
    while (!connection.flush().unwrap_or(true)) {
      if (limit.has_expired()) return limit.timed_out(fmt::format("rank {} to read", to));
      BATON_TRY(limit.pause(node_));
    }
    return {};
  }

 private:
  Result<void> admit(Place place) {
    for (auto& [connection, greeting] : BATON_TRY(listener_->admit())) {
      std::string_view words = greeting;
      if (take_word(words) != password_) continue;
      const int rank = parse_number<int>(words).value_or(-1);
      if (rank > place.rank && rank < place.size) connections_[rank] = std::move(connection);
    }
    return {};
  }

  Result<std::string> find_missing(Place place, const std::vector<std::string>& contacts) {
    std::vector<bool> is_missing(place.size);
    for (const int rank : place.others()) {
      const auto is_connected =
          connections_[rank] ? connections_[rank]->flush() : Result<bool>(false);
      if (is_connected.is_err()) {
        std::string_view contact = contacts[rank];
        take_word(contact);
        return Error(ErrorKind::closed,
                     fmt::format("cannot reach rank {} at {}: it has died, or needs another "
                                 "address in its options ({})",
                                 rank, contact, is_connected.error().message()));
      }
      is_missing[rank] = !*is_connected;
    }
    return place.name_ranks([&](int rank) -> bool { return is_missing[rank]; });
  }

  /// Until every connection has ended.
  void read_all() {
    std::vector<pollfd> polled;
    polled.reserve(connections_.size());
    // Each is read first without a poll, since its greeting may have brought messages along.
    for (const auto& connection : connections_)
      polled.push_back({connection ? connection->fd() : -1, POLLIN, POLLIN});
    while (true) {
      bool is_any_open = false;
      for (int rank = 0; rank < std::ssize(polled); ++rank) {
        pollfd& entry = polled[rank];
        if (entry.fd >= 0 && entry.revents != 0) {
          if (const auto read = read_from(rank); read.is_err()) {
            entry.fd = -1;
            deliver({.kind = ControlKind::death,
                     .from = rank,
                     .text = fmt::format("rank {} has died: {}", rank, read.error().message())});
          }
        }
        is_any_open = is_any_open || entry.fd >= 0;
      }
      if (!is_any_open) return;
      ::poll(polled.data(), polled.size(), -1);
    }
  }

  Result<void> read_from(int rank) {
    while (const auto text = BATON_TRY(connections_[rank]->receive())) {
      deliver(BATON_TRY(read_message(rank, *text)));
    }
    return {};
  }

  void deliver(ControlMessage message) {
    const bool is_last_step = message.kind >= ControlKind::failure;
    static_cast<void>(inbox_.try_send(std::move(message)));
    if (is_last_step) abort_signal_->trigger();
  }

  const Node& node_;
  /// Tells a rank of this group from whoever else finds the port.
  std::string password_ = make_nonce();
  std::string contact_;
  std::optional<TcpListener> listener_;
  Sender<ControlMessage> inbox_;
  std::shared_ptr<AbortSignal> abort_signal_;
  std::vector<std::optional<TcpConnection>> connections_;
  std::thread reader_;
};

}  // namespace

Result<std::unique_ptr<ControlPlane>> open_tcp_control_plane(
    const Node& node, const std::string& host, Sender<ControlMessage> inbox,
    std::shared_ptr<AbortSignal> abort_signal) {
  auto listener = BATON_TRY(TcpListener::open({host, 0}));
  return std::make_unique<TcpControlPlane>(node, std::move(listener), std::move(inbox),
                                           std::move(abort_signal));
}

}  // namespace baton::detail::collectives
