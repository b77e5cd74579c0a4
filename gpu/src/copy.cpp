#include "gpu/src/copy.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "baton/gpu/copy.hpp"
#include "gpu/src/completions.hpp"
#include "gpu/src/gpu_storage.hpp"
#include "gpu/src/launch.hpp"
#include "gpu/src/scratch.hpp"
#include "gpu/src/stream_state.hpp"

namespace baton {
namespace detail {
namespace {

struct Place {
  Device device;
  cu::Pointer pointer;
};

/// Has `stream`, which is of the source's GPU if it has one, copy `size` bytes.
Result<void> copy_bytes(Place from, Place to, std::uint64_t size, const gpu::Stream& stream) {
  const StreamState& state = StreamAccess::state(stream);
  const ContextScope scope(state.gpu);
  if (from.device == cpu()) {
    return check(driver().upload(to.pointer, to_address(from.pointer), size, state.handle),
                 "copy to a GPU");
  }
  if (to.device == cpu()) {
    return check(driver().download(to_address(to.pointer), from.pointer, size, state.handle),
                 "copy from a GPU");
  }
  if (from.device == to.device) {
    return check(driver().copy(to.pointer, from.pointer, size, state.handle), "copy on a GPU");
  }
  const Gpu& other = *BATON_TRY(Gpu::open(to.device));
  return check(driver().copy_between(to.pointer, other.context, from.pointer, state.gpu.context,
                                     size, state.handle),
               "copy between GPUs");
}

Result<void> prepare(Storage& storage, const gpu::Stream& stream, bool writes) {
  auto* known = GpuStorage::from(&storage);
  if (known == nullptr) return {};
  BATON_TRY(known->pin(stream.device()));
  return known->use_on(stream, writes);
}

/// One side of a transfer.
struct Side {
  static Result<Side> of(const TensorBase& tensor, Shape order) {
    return Side{TensorAccess::storage(tensor),
                BATON_TRY(TensorAccess::layout(tensor).permute(order))};
  }
  /// Uninitialised and contiguous.
  static Result<Side> on_heap(const Layout& like) {
    const auto tensor = BATON_TRY(TensorMut::on_heap(like.dtype(), like.shape()));
    return Side{TensorAccess::storage(tensor), TensorAccess::layout(tensor)};
  }

  [[nodiscard]] Device device() const { return storage->device(); }
  [[nodiscard]] bool is_on_host() const { return device() == cpu(); }
  [[nodiscard]] cu::Pointer pointer() const {
    return to_pointer(storage->data()) + (layout.offset() * layout.element_size());
  }
  [[nodiscard]] Strided strided() const { return {to_pointer(storage->data()), layout}; }

  StorageRef storage;
  Layout layout;
};

/// The streams that read and write. With one GPU they are the same.
struct Streams {
  gpu::Stream reader;
  gpu::Stream writer;
};

/// Only adjacent bytes pass between devices, so a GPU's side that has others goes through scratch.
Result<void> queue_in_pieces(Operation operation, const Side& from, const Side& to,
                             const Streams& streams) {
  std::unique_ptr<Scratch> outgoing;
  std::unique_ptr<Scratch> incoming;
  if (!from.layout.is_contiguous()) outgoing = BATON_TRY(Scratch::take(streams.reader));
  if (!to.layout.is_contiguous() || operation == Operation::add) {
    incoming = BATON_TRY(Scratch::take(streams.writer));
  }
  const auto packed = BATON_TRY(Layout::contiguous(to.layout.dtype(), to.layout.shape()));
  const std::uint64_t piece = outgoing || incoming ? Scratch::kBytes : packed.nbytes();

  for (std::uint64_t start = 0; start < packed.nbytes(); start += piece) {
    const std::uint64_t size = std::min(piece, packed.nbytes() - start);
    const Place source{from.device(), outgoing ? outgoing->pointer() : from.pointer() + start};
    const Place target{to.device(), incoming ? incoming->pointer() : to.pointer() + start};
    if (outgoing) {
      const auto walk = plan_walk(Operation::copy, from.strided(), {source.pointer, packed, start});
      BATON_TRY(launch(Operation::copy, part_of(walk, start, size), streams.reader));
    }
    BATON_TRY(order_after(streams.reader, streams.writer));
    BATON_TRY(copy_bytes(source, target, size, streams.reader));
    BATON_TRY(order_after(streams.writer, streams.reader));
    if (incoming) {
      const auto walk = plan_walk(operation, {target.pointer, packed, start}, to.strided());
      BATON_TRY(launch(operation, part_of(walk, start, size), streams.writer));
    }
  }
  return {};
}

/// A side that is on the host is contiguous, and is not added to.
Result<void> transfer_on_gpus(Operation operation, const Side& from, const Side& to,
                              Source source) {
  const Streams streams{BATON_TRY(gpu::Stream::current((from.is_on_host() ? to : from).device())),
                        BATON_TRY(gpu::Stream::current((to.is_on_host() ? from : to).device()))};
  BATON_TRY(prepare(*from.storage, streams.reader, false));
  BATON_TRY(prepare(*to.storage, streams.writer, true));

  const bool is_plain =
      operation == Operation::copy && from.layout.is_contiguous() && to.layout.is_contiguous();
  if (from.device() == to.device() && !is_plain) {
    return launch(operation, plan_walk(operation, from.strided(), to.strided()), streams.writer);
  }

  // Even after a failure, earlier pieces may be using the host's memory.
  auto queued = queue_in_pieces(operation, from, to, streams);
  if (from.is_on_host() && source == Source::stable) {
    keep_until_done(streams.reader, std::make_shared<StorageRef>(from.storage));
  } else if (from.is_on_host() || to.is_on_host()) {
    auto finished = streams.reader.synchronize();
    if (queued.is_ok()) return finished;
  }
  return queued;
}

void transfer_on_host(Operation operation, const Side& from, const Side& to) {
  if (operation == Operation::copy && to.layout.is_contiguous()) {
    gather(from.storage->data(), from.layout, to_address(to.pointer()));
  } else {
    run_on_host(operation, plan_walk(operation, from.strided(), to.strided()));
  }
}

Result<void> check_and_transfer(Operation operation, Input input, const TensorBase& to) {
  const TensorBase& from = input.tensor;
  if (from.dtype() != to.dtype() || from.shape() != to.shape()) {
    return Error(ErrorKind::type_mismatch,
                 describe_type(from) + " does not fit " + describe_type(to));
  }
  BATON_TRY(check_writable(to));
  return transfer(operation, from, to, input.source);
}

}  // namespace

Result<void> check_writable(const TensorBase& tensor) {
  if (!TensorAccess::layout(tensor).may_overlap()) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("with strides {} the elements to be written may overlap",
                           to_string(tensor.strides())));
}

Result<void> copy_storage(Storage& from, Storage& to, const gpu::Stream& stream) {
  if (from.size() == 0) return {};
  BATON_TRY(prepare(from, stream, false));
  BATON_TRY(prepare(to, stream, true));
  return copy_bytes({from.device(), to_pointer(from.data())}, {to.device(), to_pointer(to.data())},
                    from.size(), stream);
}

Result<void> transfer(Operation operation, const TensorBase& from, const TensorBase& to,
                      Source source) {
  if (to.numel() == 0) return {};
  // In the order of the target's memory, two tensors that are dense alike are both contiguous.
  const auto order = memory_order(TensorAccess::layout(to));
  const auto read = BATON_TRY(Side::of(from, order));
  const auto written = BATON_TRY(Side::of(to, order));

  if (operation == Operation::copy && read.pointer() == written.pointer() &&
      read.layout.strides() == written.layout.strides()) {
    return {};
  }
  if (read.is_on_host() && written.is_on_host()) {
    transfer_on_host(operation, read, written);
    return {};
  }
  if (read.is_on_host() && !read.layout.is_contiguous()) {
    const auto packed = BATON_TRY(Side::on_heap(read.layout));
    transfer_on_host(Operation::copy, read, packed);
    return transfer_on_gpus(operation, packed, written, Source::stable);
  }
  if (written.is_on_host() && (!written.layout.is_contiguous() || operation == Operation::add)) {
    const auto packed = BATON_TRY(Side::on_heap(read.layout));
    BATON_TRY(transfer_on_gpus(Operation::copy, read, packed, source));
    transfer_on_host(operation, packed, written);
    return {};
  }
  return transfer_on_gpus(operation, read, written, source);
}

}  // namespace detail

Result<void> gpu::copy(detail::Input from, detail::Output to) {
  BATON_TRY(detail::check_and_transfer(detail::Operation::copy, from, to.tensor));
  if (const auto& storage = detail::TensorAccess::storage(to.tensor)) {
    storage->pool()->count_copy(to.tensor.nbytes());
  }
  return {};
}

Result<void> gpu::add(detail::Input from, detail::Output to) {
  if (!detail::has_arithmetic(to.tensor.dtype())) {
    return Error(
        ErrorKind::invalid_argument,
        fmt::format("{} has no sum: convert it to a wider float", to_string(to.tensor.dtype())));
  }
  return detail::check_and_transfer(detail::Operation::add, from, to.tensor);
}

}  // namespace baton
