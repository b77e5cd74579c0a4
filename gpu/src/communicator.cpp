#include "baton/detail/communicator.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <optional>
#include <system_error>
#include <thread>

#include "baton/detail/blocked_signals.hpp"
#include "baton/detail/text.hpp"
#include "gpu/src/nccl_abi.hpp"
#include "gpu/src/stream_state.hpp"

namespace baton::detail {
namespace {

Result<nccl::Functions> open_nccl() {
  const auto unusable = [](std::string_view cause) {
    return Error(ErrorKind::unsupported,
                 fmt::format("NCCL cannot be used: put version 2.17 or later on the library path, "
                             "or import a PyTorch that has it first ({})",
                             printable(cause)));
  };
  void* library = ::dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps one message for each thread.
  if (library == nullptr) return unusable(::dlerror());

  nccl::Functions functions;
#define BATON_RESOLVE(member, symbol, ...)                                                    \
  functions.member = reinterpret_cast<decltype(functions.member)>(::dlsym(library, #symbol)); \
  if (functions.member == nullptr) return unusable("this one lacks " #symbol);
  BATON_NCCL_FUNCTIONS(BATON_RESOLVE)
#undef BATON_RESOLVE
  int version = 0;
  functions.version(&version);
  if (version < nccl::kOldestVersion) return unusable(fmt::format("this one is {}", version));
  return functions;
}

Result<void> check_nccl(const nccl::Functions& library, nccl::Code code) {
  if (code == nccl::Code::success || code == nccl::Code::in_progress) return {};
  const char* detail = library.last_error(nullptr);
  return Error(code == nccl::Code::invalid_usage ? ErrorKind::invalid_argument : ErrorKind::system,
               fmt::format("NCCL has failed: {}: {}", library.error_text(code),
                           printable(detail != nullptr ? detail : "")));
}

std::optional<nccl::Type> nccl_type(DType dtype) {
  using nccl::Type;
  constexpr std::array kTypes = {
      std::pair{DType::i8, Type::i8},   std::pair{DType::u8, Type::u8},
      std::pair{DType::i32, Type::i32}, std::pair{DType::u32, Type::u32},
      std::pair{DType::i64, Type::i64}, std::pair{DType::u64, Type::u64},
      std::pair{DType::f16, Type::f16}, std::pair{DType::bf16, Type::bf16},
      std::pair{DType::f32, Type::f32}, std::pair{DType::f64, Type::f64}};
  const auto* found = std::ranges::find(kTypes, dtype, &std::pair<DType, Type>::first);
  return found != kTypes.end() ? std::optional(found->second) : std::nullopt;
}

nccl::Op nccl_op(Communicator::Combination how) { return static_cast<nccl::Op>(how); }

}  // namespace

struct Communicator::State {
  /// Calls `call` with the current stream, on which it is to queue work.
  template <class Call>
  Result<void> queue(Call call) {
    stream = BATON_TRY(gpu::Stream::current(gpu.device));
    const ContextScope scope(gpu);
    return check_nccl(library, call(StreamAccess::state(*stream).handle));
  }

  const nccl::Functions library;
  const Gpu& gpu;
  const int rank;
  nccl::Comm comm = nullptr;
  std::optional<gpu::Stream> stream;
};

Result<void> Communicator::check_available(Device device) {
  BATON_TRY(Gpu::open(device));
  BATON_TRY(open_nccl());
  return {};
}

bool Communicator::can_combine(DType dtype) noexcept { return nccl_type(dtype).has_value(); }

Result<std::string> Communicator::make_id() {
  const auto library = BATON_TRY(open_nccl());
  nccl::UniqueId id{};
  BATON_TRY(check_nccl(library, library.make_id(&id)));
  return std::string(id.bytes.data(), id.bytes.size());
}

Result<Communicator> Communicator::begin(Device device, std::string_view id, int rank, int size) {
  nccl::UniqueId unique{};
  if (id.size() != unique.bytes.size())
    return Error(ErrorKind::malformed, "that is no id of NCCL's");
  std::ranges::copy(id, unique.bytes.begin());
  const auto library = BATON_TRY(open_nccl());
  const Gpu& gpu = *BATON_TRY(Gpu::open(device));
  Communicator made(std::make_unique<State>(State{library, gpu, rank}));
  const ContextScope scope(gpu);
  nccl::Config config{.blocking = 0};
  BATON_TRY(check_nccl(library, library.begin(&made.state_->comm, size, unique, rank, &config)));
  return made;
}

Communicator::Communicator(std::unique_ptr<State> state) noexcept : state_(std::move(state)) {}
Communicator::Communicator(Communicator&& other) noexcept = default;

// Not `ncclCommDestroy`, which may wait for the other ranks.
Communicator::~Communicator() {
  if (state_) abort();
}

Device Communicator::device() const noexcept { return state_->gpu.device; }

Result<bool> Communicator::is_idle() {
  const nccl::Functions& library = state_->library;
  nccl::Code state = nccl::Code::success;
  BATON_TRY(check_nccl(library, library.state(state_->comm, &state)));
  BATON_TRY(check_nccl(library, state));
  // Until then the work may not be on the stream yet.
  if (state == nccl::Code::in_progress) return false;
  return state_->stream ? state_->stream->is_done() : true;
}

void Communicator::abort() noexcept {
  if (state_->comm == nullptr || Driver::is_forked()) return;
  const auto end = [call = state_->library.abort, comm = std::exchange(state_->comm, nullptr),
                    &gpu = state_->gpu] {
    const ContextScope scope(gpu);
    call(comm);
  };
  std::packaged_task<void()> task(end);
  const auto done = task.get_future();
  std::thread thread;
  try {
    const BlockedSignals blocked;
    thread = std::thread(std::move(task));
  } catch (const std::system_error&) {
    return end();  // With no thread to spare, it waits for as long as NCCL takes.
  }
  if (done.wait_for(std::chrono::seconds(5)) == std::future_status::ready) {
    thread.join();
  } else {
    thread.detach();
  }
}

Result<void> Communicator::exchange(std::span<const SharedTensor> outgoing,
                                    std::span<const SharedTensor> incoming) {
  const State& self = *state_;
  return state_->queue([&](nccl::Stream stream) {
    // NCCL keeps the first error of a group for its end.
    self.library.group_start();
    for (int peer = 0; peer < std::ssize(outgoing); ++peer) {
      const SharedTensor& out = outgoing[peer];
      const SharedTensor& in = incoming[peer];
      if (peer != self.rank && out.numel() != 0) {
        self.library.send(out.data(), out.nbytes(), nccl::Type::u8, peer, self.comm, stream);
      }
      if (peer != self.rank && in.numel() != 0) {
        self.library.receive(in.data(), in.nbytes(), nccl::Type::u8, peer, self.comm, stream);
      }
    }
    return self.library.group_end();
  });
}

Result<void> Communicator::broadcast(const SharedTensor& tensor, int root) {
  return state_->queue([&](nccl::Stream stream) {
    return state_->library.broadcast(tensor.data(), tensor.data(), tensor.nbytes(), nccl::Type::u8,
                                     root, state_->comm, stream);
  });
}

Result<void> Communicator::all_gather(const SharedTensor& input, const SharedTensor& output) {
  return state_->queue([&](nccl::Stream stream) {
    return state_->library.all_gather(input.data(), output.data(), input.nbytes(), nccl::Type::u8,
                                      state_->comm, stream);
  });
}

Result<void> Communicator::all_reduce(const SharedTensor& input, const SharedTensor& output,
                                      Combination how) {
  return state_->queue([&](nccl::Stream stream) {
    return state_->library.all_reduce(input.data(), output.data(), input.numel(),
                                      *nccl_type(input.dtype()), nccl_op(how), state_->comm,
                                      stream);
  });
}

Result<void> Communicator::reduce(const SharedTensor& input, const SharedTensor& output,
                                  Combination how, int root) {
  return state_->queue([&](nccl::Stream stream) {
    return state_->library.reduce(input.data(), output.data(), input.numel(),
                                  *nccl_type(input.dtype()), nccl_op(how), root, state_->comm,
                                  stream);
  });
}

Result<void> Communicator::reduce_scatter(const SharedTensor& input, const SharedTensor& output,
                                          Combination how) {
  return state_->queue([&](nccl::Stream stream) {
    return state_->library.reduce_scatter(input.data(), output.data(), output.numel(),
                                          *nccl_type(input.dtype()), nccl_op(how), state_->comm,
                                          stream);
  });
}

}  // namespace baton::detail
