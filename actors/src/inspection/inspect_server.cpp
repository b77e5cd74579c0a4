#include "actors/src/inspection/inspect_server.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "actors/src/inspection/inspect_address.hpp"

namespace baton::detail {
namespace {

constexpr int kWatchersPerTurn = 64;

/// Small enough for the kernel to allocate however fragmented its memory is.
constexpr std::size_t kPieceBytes = std::size_t{32} << 10;

/// A turn is followed by a rest that is this many times as long, but that no caller need give up
/// in.
constexpr int kRestFactor = 100;
constexpr std::chrono::seconds kLongestRest{1};

std::chrono::nanoseconds thread_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void send_answer(const Socket& socket, std::span<const std::byte> answer) {
  const int room = Snapshot::kMaxBytes;  // The kernel doubles it, which covers its own overhead.
  ::setsockopt(socket.fd().get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof(room));
  while (!answer.empty()) {
    const auto piece = answer.first(std::min(answer.size(), kPieceBytes));
    if (socket.send(piece, {}).is_err()) return;
    answer = answer.subspan(piece.size());
  }
}

}  // namespace

void InspectServer::open() {
  const char* setting =
      std::getenv(kVariable);  // NOLINT(concurrency-mt-unsafe): as in child_main.cpp.
  if (!runtime_.options().inspectable || (setting != nullptr && setting == std::string_view("0"))) {
    return;
  }
  if (const auto listening = listen(); listening.is_err()) {
    close();
    runtime_.log(LogLevel::warning,
                 listening.error().context("the baton command will not see this node").message());
  }
}

Result<void> InspectServer::listen() {
  const auto address = InspectAddress::of(runtime_.id());
  listener_.emplace(BATON_TRY(Listener::open(address.to_text(), {})));
  watch_ = BATON_TRY(runtime_.service().watch(listener_->fd(), [this] { on_call(); }));
  watchers_.call_recorders();  // One that begins to listen after this finds the listener.
  return {};
}

void InspectServer::close() {
  watch_ = {};
  listener_.reset();
  watchers_.close();
}

void InspectServer::on_call() {
  if (will_resume_) return;
  if (Clock::now() >= rested_at_) {
    const auto start = thread_time();
    const bool is_done = answer_callers();
    rested_at_ = Clock::now() + std::min<std::chrono::nanoseconds>(
                                    kRestFactor * (thread_time() - start), kLongestRest);
    if (is_done) return;
  }
  will_resume_ = true;
  runtime_.timers().at(rested_at_, [this] {
    will_resume_ = false;
    on_call();
  });
}

bool InspectServer::answer_callers() {
  std::vector<std::byte> answer;
  for (int count = 0; count < kWatchersPerTurn; ++count) {
    auto caller = listener_->accept();
    if (caller.is_err() && caller.error().kind() == ErrorKind::refused) continue;
    // Without a descriptor to spare it waits for the next call: retrying would wake an idle node.
    if (caller.is_err() || !*caller) return true;
    if ((*caller)->hung_up()) continue;
    if (Watchers::is_watcher(**caller)) {
      watchers_.add(**std::move(caller));
      continue;
    }
    if (answer.empty()) answer = observe_().to_bytes();
    send_answer(**caller, answer);
  }
  return false;
}

Result<Snapshot> InspectServer::await_answer(const Socket& socket, Deadline deadline) {
  std::vector<std::byte> answer;
  std::vector<std::byte> piece(Snapshot::kMaxBytes);
  while (answer.size() <= Snapshot::kMaxBytes) {
    if (!socket.wait_readable(deadline)) {
      return Error(ErrorKind::timed_out, "the node did not answer in time");
    }
    const auto datagram = socket.peek(piece);
    if (datagram.is_err() && answer.empty()) return datagram.error();
    if (datagram.is_err()) break;
    if (!*datagram) continue;
    answer.insert(answer.end(), piece.begin(), piece.begin() + (*datagram)->size);
    socket.pop();
  }
  return Snapshot::from_bytes(answer);
}

}  // namespace baton::detail
