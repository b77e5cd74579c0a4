// Gloo's transport, without its algorithms: those cannot be interrupted, and add in an order of
// their own.

#include <fmt/core.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "baton/detail/blocked_signals.hpp"
#include "patterns/src/collectives/backend.hpp"

namespace baton::detail::collectives {
namespace {

using GlooBuffer = std::unique_ptr<gloo::transport::UnboundBuffer>;

/// Gloo writes to its sockets in a way that raises SIGPIPE. While this lives, the calling thread
/// gets none, nor does a thread that it starts.
class WithoutSigpipe {
 public:
  WithoutSigpipe() noexcept {
    ::sigemptyset(&sigpipe_);
    ::sigaddset(&sigpipe_, SIGPIPE);
    ::pthread_sigmask(SIG_BLOCK, &sigpipe_, &before_);
  }
  WithoutSigpipe(const WithoutSigpipe&) = delete;
  WithoutSigpipe& operator=(const WithoutSigpipe&) = delete;
  ~WithoutSigpipe() {
    const timespec at_once{};
    ::sigtimedwait(&sigpipe_, nullptr, &at_once);
    ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t sigpipe_{};
  sigset_t before_{};
};

class GlooBackend final : public Backend {
 public:
  GlooBackend(const Node& node, Lockstep& lockstep, AbortSignal& abort_signal)
      : Backend(node, lockstep, cpu()),
        abort_signal_(abort_signal),
        others_(lockstep.place().others()) {}

  Result<void> connect(const std::string& host) {
    const Place place = lockstep().place();
    if (place.size == 1) return {};
    std::vector<std::string> addresses(place.size);
    BATON_TRY(call_gloo({}, [&] {
      const BlockedSignals blocked;  // The device has a thread.
      context_ =
          gloo::transport::tcp::CreateDevice(host.c_str())->createContext(place.rank, place.size);
      context_->setTimeout(time_left());
      for (const int rank : others_) {
        const auto bytes = context_->createPair(rank)->address().bytes();
        addresses[rank].assign(bytes.begin(), bytes.end());
      }
    }));
    addresses = BATON_TRY(lockstep().tell(std::move(addresses)));
    const auto connected = connect_pairs(addresses);
    if (connected.is_err()) return lockstep().explain(connected.error());
    return {};
  }

  Result<void> move(const Pieces& outgoing, const Pieces& incoming) override {
    BATON_TRY(lockstep().agree());
    const int own = lockstep().place().rank;
    BATON_TRY(copy_piece(outgoing[own], incoming[own]));

    const auto receipts = buffers_of(incoming);
    const auto dispatches = buffers_of(outgoing);
    const auto abort = [&] {
      for (const auto& [rank, buffer] : receipts) buffer->abortWaitRecv();
      for (const auto& [rank, buffer] : dispatches) buffer->abortWaitSend();
    };
    int awaited = own;
    bool is_whole = true;
    const auto moved = call_gloo(abort, [&, slot = next_slot_++] {
      for (const auto& [rank, buffer] : receipts) buffer->recv(awaited = rank, slot);
      for (const auto& [rank, buffer] : dispatches) buffer->send(awaited = rank, slot);
      for (const auto& [rank, buffer] : receipts) {
        if (is_whole) awaited = rank;
        is_whole = is_whole && buffer->waitRecv(time_left());
      }
      for (const auto& [rank, buffer] : dispatches) {
        if (is_whole) awaited = rank;
        is_whole = is_whole && buffer->waitSend(time_left());
      }
    });
    if (moved.is_ok() && is_whole) return {};

    // The others hear the cause first, and the buffers go last.
    const auto peer = fmt::format("rank {}", awaited);
    auto symptom = moved.is_err() ? moved.error().context("cannot reach " + peer)
                                  : Error(ErrorKind::closed, "it was interrupted");
    if (lockstep().limit().has_expired()) symptom = lockstep().limit().timed_out(peer);
    auto cause = lockstep().explain(symptom);
    close_pairs();
    return cause;
  }

 private:
  /// Closing a pair resets its connection, and Gloo ends a process whose connection is reset before
  /// it has taken it up. So an abort closes only a pair that is stuck; the rest end gently later.
  Result<void> connect_pairs(const std::vector<std::string>& addresses) {
    constexpr std::chrono::milliseconds kStuckAfter{100};
    std::atomic<int> awaited = -1;
    std::atomic<bool> is_aborted = false;
    const auto abort = [&] {
      is_aborted = true;
      const auto end = Clock::now() + kStuckAfter;
      while (awaited >= 0 && Clock::now() < end) std::this_thread::sleep_for(kStuckAfter / 100);
      if (const int rank = awaited; rank >= 0) context_->getPair(rank)->close();
    };
    BATON_TRY(call_gloo(abort, [&] {
      // In the same order on every rank, since one end of a pair waits for the other.
      for (int rank = 0; rank < std::ssize(addresses); ++rank) {
        const auto& pair = context_->getPair(rank);
        if (!pair) continue;
        awaited = rank;
        if (is_aborted) break;
        pair->connect({addresses[rank].begin(), addresses[rank].end()});
      }
      awaited = -1;
    }));
    if (is_aborted) return Error(ErrorKind::closed, "it was interrupted");
    return {};
  }

  /// Runs `work`, which `abort` ends from another thread if the abort signal comes.
  Result<void> call_gloo(std::function<void()> abort, FunctionRef<void()> work) {
    const WithoutSigpipe guard;
    Result<void> outcome;
    abort_signal_.set(std::move(abort));
    try {
      work();
    } catch (const std::exception& error) {
      outcome = Error(ErrorKind::system, fmt::format("Gloo has failed: {}", error.what()));
    }
    abort_signal_.set({});
    return outcome;
  }

  [[nodiscard]] std::vector<std::pair<int, GlooBuffer>> buffers_of(const Pieces& pieces) const {
    std::vector<std::pair<int, GlooBuffer>> buffers;
    for (const int rank : others_) {
      const SharedTensor& piece = pieces[rank];
      if (piece.numel() == 0) continue;
      buffers.emplace_back(rank, context_->createUnboundBuffer(piece.data(), piece.nbytes()));
    }
    return buffers;
  }

  [[nodiscard]] std::chrono::milliseconds time_left() const {
    // Never zero, which to Gloo means for ever.
    return std::chrono::ceil<std::chrono::milliseconds>(lockstep().limit().left()) +
           std::chrono::milliseconds(1);
  }

  void close_pairs() const {
    for (const int rank : others_) context_->getPair(rank)->close();
  }

  AbortSignal& abort_signal_;
  std::vector<int> others_;
  std::shared_ptr<gloo::transport::Context> context_;
  std::uint64_t next_slot_ = 0;
};

}  // namespace

Result<void> check_gloo() { return {}; }

Result<std::unique_ptr<Backend>> make_gloo_backend(const Node& node, Lockstep& lockstep,
                                                   const std::string& host,
                                                   AbortSignal& abort_signal) {
  auto backend = std::make_unique<GlooBackend>(node, lockstep, abort_signal);
  BATON_TRY(backend->connect(host));
  return backend;
}

}  // namespace baton::detail::collectives
