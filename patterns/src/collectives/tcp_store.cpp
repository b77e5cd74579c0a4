#include <optional>

#include "patterns/src/collectives/store.hpp"

namespace baton::detail::collectives {
namespace {

constexpr std::string_view kStoreGreeting = "baton meeting";

/// Appends the texts that have come, up to a few. False if the connection has ended.
bool receive_texts(TcpConnection& connection, std::vector<std::string>& texts) {
  constexpr int kMostAtOnce = 16;
  for (int count = 0; count < kMostAtOnce; ++count) {
    auto text = connection.receive();
    if (text.is_err()) return false;
    if (!*text) break;
    texts.push_back(**std::move(text));
  }
  return true;
}

/// Rank 0's end.
class StoreServer final : public Store {
 public:
  explicit StoreServer(TcpListener listener) : listener_(std::move(listener)) {}

  Result<void> show(const std::string& text) override {
    text_ = text;
    for (Client& client : clients_) client.is_behind = true;
    for (Client& client : clients_) catch_up(client);
    return {};
  }

  Result<std::vector<std::string>> look() override {
    for (auto& [connection, greeting] : BATON_TRY(listener_.admit())) {
      if (greeting != kStoreGreeting) continue;
      if (clients_.size() == TcpListener::kMaxSilent) clients_.erase(clients_.begin());
      clients_.push_back({std::move(connection)});
    }
    std::vector<std::string> texts;
    for (Client& client : std::exchange(clients_, {})) {
      catch_up(client);
      if (receive_texts(client.connection, texts)) clients_.push_back(std::move(client));
    }
    return texts;
  }

 private:
  struct Client {
    TcpConnection connection;
    bool is_behind = true;
  };

  /// A client that does not read is owed one text, however often that changes.
  void catch_up(Client& client) const {
    if (!client.connection.flush().unwrap_or(false) || !std::exchange(client.is_behind, false))
      return;
    client.connection.send(text_);
    static_cast<void>(client.connection.flush());
  }

  TcpListener listener_;
  std::vector<Client> clients_;
  std::string text_;
};

/// Any other rank's end, which calls again until rank 0 listens.
class StoreClient final : public Store {
 public:
  explicit StoreClient(HostPort endpoint) : endpoint_(std::move(endpoint)) {}

  Result<void> show(const std::string& text) override {
    text_ = text;
    if (!connection_) return {};
    connection_->send(text);
    static_cast<void>(connection_->flush());
    return {};
  }

  Result<std::vector<std::string>> look() override {
    if (!connection_) {
      connection_ = BATON_TRY(TcpConnection::connect(endpoint_));
      connection_->send(kStoreGreeting);
      if (!text_.empty()) connection_->send(text_);
    }
    std::vector<std::string> texts;
    const bool can_send = connection_->flush().is_ok();
    const bool is_open = receive_texts(*connection_, texts) && can_send;
    // A call to a port of this host at which nobody listens can be put through to itself.
    const bool is_echo = !texts.empty() && texts.front() == kStoreGreeting;
    if (is_echo) texts.clear();
    if (is_echo || !is_open) connection_.reset();
    return texts;
  }

 private:
  HostPort endpoint_;
  std::optional<TcpConnection> connection_;
  std::string text_;
};

}  // namespace

Result<std::unique_ptr<Store>> open_tcp_store(HostPort endpoint, Place place) {
  if (place.rank != 0) return std::make_unique<StoreClient>(std::move(endpoint));
  return std::make_unique<StoreServer>(BATON_TRY(TcpListener::open(endpoint)));
}

}  // namespace baton::detail::collectives
