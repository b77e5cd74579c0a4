// When copies happen, and memory that is not a node's.

#include <atomic>
#include <baton/gpu_pool.hpp>
#include <baton/safetensors.hpp>
#include <baton/testing/ranks.hpp>
#include <cstring>
#include <thread>

#include "gpu/src/memory_ticket.hpp"
#include "tensor/src/dlpack_abi.hpp"
#include "tests/gpu/counted.hpp"
#include "tests/safetensors/in_folder.hpp"

namespace {
std::atomic<bool> kernels_are_hidden = false;
}  // namespace

// The linker puts this between Baton and its kernels.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" const void* __real_baton_strided_kernels();
extern "C" const void* __wrap_baton_strided_kernels() {
  return kernels_are_hidden ? nullptr : __real_baton_strided_kernels();
}
// NOLINTEND(readability-identifier-naming)

namespace baton::test {
namespace {

using gpu::Stream;
using ::testing::Each;

using GpuCopy = CopyingTest;
using GpuForeign = GpuTest;

/// Another library's floats.
struct Lent {
  Lent(const void* data, std::int64_t count, Device device) : extent(count) {
    managed.dl_tensor = {.data = const_cast<void*>(data),
                         .device = {device == cpu() ? kDLCPU : kDLCUDA, device.index},
                         .ndim = 1,
                         .dtype = {kDLFloat, 32, 1},
                         .shape = &extent};
  }
  explicit Lent(const TensorMut& owner) : Lent(owner.data(), owner.numel(), owner.device()) {}

  std::int64_t extent;
  std::atomic<int> deletions = 0;
  DLManagedTensor managed{.manager_ctx = this, .deleter = [](DLManagedTensor* self) {
                            ++static_cast<Lent*>(self->manager_ctx)->deletions;
                          }};
};

TEST_F(GpuCopy, ToAndCloneGoInEveryDirectionWithAnyStrides) {
  BATON_NEEDS_KERNELS();
  for (const Device from : {cpu(), cuda(0), last_gpu()}) {
    const auto source =
        node().copy_of(counted({2, 3}, cpu()), from).unwrap().share().transpose(0, 1);
    EXPECT_EQ(download(source->clone().unwrap().share().to(cuda(0)).unwrap()),
              Values({0, 3, 1, 4, 2, 5}));
    for (const Device to : {cpu(), cuda(0), last_gpu()}) {
      const auto moved = source->to(to).unwrap();
      EXPECT_EQ(moved.device(), to);
      EXPECT_EQ(moved.same_storage(*source), from == to);
      EXPECT_EQ(values_in(moved), Values({0, 3, 1, 4, 2, 5})) << from << " to " << to;
      EXPECT_EQ(source->slice(0, 0, 0)->to(cpu())->shape(), Shape({0, 2}));
    }
  }
}

TEST_F(GpuCopy, BetweenGpusItIsOrderedOnTheCurrentStreamsOfBoth) {
  BATON_NEEDS_GPUS(2);
  auto from = counted({64}, cuda(0));
  auto to = counted({64}, cuda(1));
  const auto reader = Stream::create(cuda(0)).unwrap();
  const auto writer = Stream::create(cuda(1)).unwrap();
  gpu::copy(from, to).unwrap();  // The driver may wait while it prepares for the first.
  settle();
  const gpu::StreamGuard first(reader);
  const gpu::StreamGuard second(writer);
  float value = 1;
  for (const auto& [held, other] : {std::pair(reader, writer), std::pair(writer, reader)}) {
    const Gate gate;
    gate.hold(held);
    fill(from, ++value);
    fill(to, -1);
    gpu::copy(from, to).unwrap();
    multiply(to, 10);
    fill(from, -2);
    EXPECT_TRUE(is_held(other));
    gate.open();
    EXPECT_THAT(download(to), Each(10 * value));
  }
}

TEST_F(GpuCopy, NoneWaitsForAWholeDevice) {
  BATON_NEEDS_KERNELS();
  const auto from = counted({8, 8}, cuda(0)).transpose(0, 1).unwrap();
  auto to = counted({8, 16}, last_gpu()).slice(1, 0, 16, 2).unwrap();
  gpu::add(from, to).unwrap();  // Loads the kernels, and makes the scratch buffers.
  gpu::copy(from, to).unwrap();
  const auto bystander = Stream::create(last_gpu()).unwrap();
  settle();

  const auto synchronizations = device_synchronizations();
  const Gate gate;
  gate.hold(bystander);
  for (int round = 0; round < 20; ++round) gpu::add(from, to).unwrap();
  EXPECT_EQ(values_in(to)[1], 21 * 8);
  detail::await_chores();
  EXPECT_FALSE(bystander.is_done().unwrap());
  EXPECT_EQ(device_synchronizations(), synchronizations);
}

TEST_F(GpuCopy, AStreamWaitsForScratchThatAnotherIsStillUsing) {
  using detail::Scratch;
  std::vector<Stream> streams;
  std::vector<std::unique_ptr<Scratch>> taken;
  for (std::size_t count = 0; count < Scratch::kMaxBusy; ++count) {
    streams.push_back(Stream::create(cuda(0)).unwrap());
    taken.push_back(Scratch::take(streams.back()).unwrap());
  }
  const auto late = Stream::create(cuda(0)).unwrap();
  const Gate gate;
  gate.hold(streams.front());
  for (const Stream& stream : streams) stream.wait(streams.front()).unwrap();
  taken.clear();
  taken.push_back(Scratch::take(late).unwrap());
  EXPECT_TRUE(is_held(late));
  gate.open();
  taken.clear();
  for (const Stream& stream : streams) stream.synchronize().unwrap();
  late.synchronize().unwrap();
}

TEST_F(GpuCopy, EmptyingTheCacheFreesIdleScratch) {
  BATON_NEEDS_SIMULATOR();  // Other programs change a real GPU's free memory.
  const auto before = gpu::device_info(cuda(0))->free_bytes;
  detail::Scratch::take(*Stream::current(cuda(0))).unwrap().reset();
  settle();
  EXPECT_EQ(gpu::device_info(cuda(0))->free_bytes, before - detail::Scratch::kBytes);
  gpu::empty_cache(node(), cuda(0)).unwrap();
  EXPECT_EQ(gpu::device_info(cuda(0))->free_bytes, before);
}

TEST_F(GpuCopy, ToTheHostItWaitsForTheWork) {
  auto tensor = counted({4}, cuda(0));
  auto pinned = gpu::pinned_tensor<float>(node(), {4}).unwrap();
  slow_add(tensor, 1);
  gpu::copy(tensor, pinned).unwrap();
  EXPECT_THAT(*pinned.span<float>(), ::testing::ElementsAre(1, 2, 3, 4));
}

TEST_F(GpuCopy, FromHostMemoryThatMayChangeItWaits) {
  auto tensor = counted({4}, cuda(0));
  auto pinned = gpu::pinned_tensor<float>(node(), {4}).unwrap();
  std::ranges::fill(*pinned.span<float>(), 7);
  slow_add(tensor, 1);
  gpu::copy(pinned, tensor).unwrap();
  std::ranges::fill(*pinned.span<float>(), -1);
  EXPECT_THAT(download(tensor), Each(7));
}

TEST_F(GpuCopy, FromAFrozenHostTensorItDoesNotWaitAndKeepsTheSource) {
  auto tensor = counted({4}, cuda(0));
  auto pinned = gpu::pinned_tensor<float>(node(), {4}).unwrap();
  std::ranges::fill(*pinned.span<float>(), 7);
  gpu::copy(pinned, tensor).unwrap();  // Pins it.
  fill(tensor, 0);
  Lent lent(pinned);
  auto source = from_dlpack(&lent.managed).unwrap();
  const auto stream = Stream::create(cuda(0)).unwrap();
  settle();

  const gpu::StreamGuard guard(stream);
  const Gate gate;
  gate.hold(stream);
  gpu::copy(source, tensor).unwrap();
  source = {};
  detail::await_chores();
  EXPECT_EQ(lent.deletions, 0);
  gate.open();
  EXPECT_THAT(download(tensor), Each(7));
  EXPECT_TRUE(testing::eventually([&] { return lent.deletions == 1; }));
}

TEST_F(GpuCopy, AMisfitOrOverlappingTargetIsRefused) {
  auto target = counted({2, 2}, cuda(0));
  EXPECT_TRUE(fails_with(gpu::copy(counted({4}, cpu()), target), ErrorKind::type_mismatch,
                         "f32[4] does not fit f32[2, 2]"));
  EXPECT_TRUE(fails_with(gpu::add(*gpu::allocate<double>({2, 2}, cpu()), target),
                         ErrorKind::type_mismatch, "f64[2, 2]"));
  auto scales = gpu::allocate<Float8E8M0>({2}, cuda(0)).unwrap();
  EXPECT_TRUE(fails_with(gpu::add(*gpu::allocate<Float8E8M0>({2}, cpu()), scales),
                         ErrorKind::invalid_argument, "f8_e8m0 has no sum"));
  EXPECT_TRUE(fails_with(gpu::copy(target, *counted({2}, cuda(0)).share().expand({2, 2})),
                         ErrorKind::invalid_argument, "overlap"));
  gpu::copy(target, target).unwrap();
  EXPECT_EQ(values_in(target), Values({0, 1, 2, 3}));
}

TEST_F(GpuCopy, WithoutKernelsDenseTensorsStillMoveAndTheRestNamesTheRemedy) {
  const auto transposed = counted({2, 3}, cuda(0)).freeze().transpose(0, 1).unwrap();
  auto target = counted({2, 3}, last_gpu(), 10).transpose(0, 1).unwrap();
  kernels_are_hidden = true;
  EXPECT_TRUE(gpu::copy(transposed, target).is_ok());
  EXPECT_TRUE(fails_with(transposed.clone(), ErrorKind::unsupported, "install the CUDA toolkit"));
  EXPECT_TRUE(fails_with(gpu::add(transposed, target), ErrorKind::unsupported, "toolkit"));
  kernels_are_hidden = false;
  EXPECT_EQ(values_in(*std::move(target).transpose(0, 1)), Values({0, 1, 2, 3, 4, 5}));
}

TEST_F(GpuForeign, AnImportFollowsItsProducerAndIsDeletedAfterItsStreams) {
  auto owner = counted({16}, last_gpu());
  Lent lent(owner);
  const auto producer = Stream::create(last_gpu()).unwrap();
  const auto consumer = Stream::create(last_gpu()).unwrap();
  settle();

  const Gate producing;
  producing.hold(producer);
  fill({lent.managed.dl_tensor.data, 16, producer}, 3);
  auto tensor = [&] {
    const gpu::StreamGuard guard(producer);
    return gpu::from_dlpack(&lent.managed).unwrap();
  }();
  EXPECT_EQ(tensor.device(), last_gpu());

  const gpu::StreamGuard guard(consumer);
  EXPECT_EQ(tensor.data(), lent.managed.dl_tensor.data);
  EXPECT_TRUE(is_held(consumer));
  producing.open();
  EXPECT_THAT(download(tensor), Each(3));
  EXPECT_TRUE(std::move(tensor).try_into_mut().is_err());

  const Gate consuming;
  consuming.hold(consumer);
  tensor = {};
  detail::await_chores();
  EXPECT_EQ(lent.deletions, 0);
  consuming.open();
  EXPECT_TRUE(testing::eventually([&] { return lent.deletions == 1; }));
}

TEST_F(GpuForeign, BatonsOwnExportComesBackAsItsStorage) {
  auto tensor = counted({2, 3}, cuda(0)).freeze();
  auto back = gpu::from_dlpack(tensor.select(0, 1)->to_dlpack_versioned()).unwrap();
  EXPECT_TRUE(back.same_storage(tensor));
  EXPECT_EQ(values_in(back), Values({3, 4, 5}));
  EXPECT_TRUE(fails_with(gpu::from_dlpack<SharedTensor>(tensor.to_dlpack()),
                         ErrorKind::invalid_argument, "read-only"));
  EXPECT_TRUE(
      fails_with(from_dlpack(tensor.to_dlpack()), ErrorKind::unsupported, "gpu::from_dlpack"));
  EXPECT_EQ(gpu::from_dlpack(tensor.slice(0, 0, 0)->to_dlpack())->device(), cuda(0));
  EXPECT_EQ(gpu::from_dlpack(counted({2}, cpu()).to_dlpack())->device(), cpu());
  tensor = {};
  EXPECT_TRUE(std::move(back).try_into_mut().is_ok());
}

TEST_F(GpuForeign, WhatIsNotKeptIsDeletedAtOnce) {
  const auto owner = counted({4}, cuda(0));
  const auto expect_refused = [](Lent&& lent, ErrorKind kind, std::string_view words) {
    EXPECT_TRUE(fails_with(gpu::from_dlpack(&lent.managed), kind, words));
    EXPECT_EQ(lent.deletions, 1) << words;
  };
  const Values on_host(4);
  expect_refused({on_host.data(), 4, cuda(0)}, ErrorKind::invalid_argument, "claims to be on");
  expect_refused({owner.data(), 1L << 44, cuda(0)}, ErrorKind::invalid_argument, "not all of it");
  expect_refused({owner.data(), 4, cuda(99)}, ErrorKind::unsupported, "no cuda:99");
  if (gpu_count() > 1) {
    expect_refused({owner.data(), 4, cuda(1)}, ErrorKind::invalid_argument, "on cuda:1");
  }
  Lent empty(nullptr, 0, last_gpu());
  EXPECT_EQ(gpu::from_dlpack(&empty.managed)->device(), last_gpu());
  EXPECT_EQ(empty.deletions, 1);
}

using Ticket = std::vector<std::byte>;

Ticket ticket_of(const gpu::IpcExport& offer) {
  return {offer.bytes().begin(), offer.bytes().end()};
}

void offer_memory(testing::Rank& rank) {
  const auto whole = counted({3, 4}, last_gpu()).share();
  slow_add(whole, 100);
  const auto offer = gpu::export_ipc(*whole.slice(0, 1, 3)->transpose(0, 1)).unwrap();
  EXPECT_TRUE(Stream::current(last_gpu())->is_done().unwrap());
  rank.send(1, std::tuple(ticket_of(offer), offer.handle(), offer.offset()));

  const auto returned = gpu::import_ipc(rank.recv<Ticket>(1)).unwrap();
  EXPECT_TRUE(returned.same_storage(whole));
  EXPECT_EQ(returned.offset(), 8);
  EXPECT_THAT(download(returned), Each(-1));
  rank.barrier();
}

void open_memory(testing::Rank& rank) {
  {
    const auto [bytes, handle, offset] =
        rank.recv<std::tuple<Ticket, std::array<std::byte, 64>, std::uint64_t>>(0);
    const auto tensor = gpu::import_ipc<SharedTensor>(bytes).unwrap();
    EXPECT_EQ(tensor.device(), last_gpu());
    EXPECT_EQ(tensor.strides(), Shape({1, 4}));
    EXPECT_EQ(download(*tensor.select(1, 0)), Values({104, 105, 106, 107}));

    const auto guard = gpu::DeviceGuard::enter(last_gpu()).unwrap();
    cu::Pointer base = 0;
    ASSERT_EQ(raw_driver().open_classic(&base, std::bit_cast<cu::IpcHandle>(handle), 1),
              cu::Code::success);
    EXPECT_EQ(base + offset, detail::to_pointer(tensor.data()));
    raw_driver().close_classic(base);

    auto inflated = detail::MemoryTicket::from_bytes(bytes).unwrap();
    inflated.allocation.size = 1UL << 40;
    EXPECT_TRUE(fails_with(gpu::import_ipc(inflated.to_bytes()), ErrorKind::malformed, "TiB"));

    const auto last_row = tensor.select(1, 1).unwrap();
    fill(last_row, -1);
    rank.send(0, ticket_of(gpu::export_ipc(last_row).unwrap()));
  }
  settle();
  rank.barrier();
}

TEST_F(GpuForeign, AnotherProcessOpensAnExportWritesToItAndPassesItOn) {
  EXPECT_TRUE(testing::run_on_ranks({.size = 2}, [](testing::Rank& rank) {
    (rank.number() == 0 ? offer_memory : open_memory)(rank);
  }));
}

TEST_F(GpuForeign, BadBytesAndEndedExportsAreRefused) {
  const auto tensor = counted({4}, cuda(0)).freeze();
  std::optional offer = gpu::export_ipc(tensor).unwrap();
  const Ticket bytes = ticket_of(*offer);
  EXPECT_TRUE(gpu::import_ipc(bytes)->same_storage(tensor));
  EXPECT_TRUE(
      fails_with(gpu::import_ipc<SharedTensor>(bytes), ErrorKind::invalid_argument, "read-only"));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_TRUE(fails_with(gpu::import_ipc(std::span(bytes).first(size)), ErrorKind::malformed,
                           "export_ipc"));
  }
  const auto altered = [&](void (*change)(detail::MemoryTicket&)) {
    auto ticket = detail::MemoryTicket::from_bytes(bytes).unwrap();
    ticket.allocation.size = 4096;
    change(ticket);
    return gpu::import_ipc(ticket.to_bytes());
  };
  EXPECT_TRUE(
      fails_with(altered([](auto& t) { t.start = 4084; }), ErrorKind::malformed, "outside"));
  EXPECT_TRUE(fails_with(altered([](auto& t) { t.start = 2; }), ErrorKind::malformed, "aligned"));
  EXPECT_TRUE(fails_with(altered([](auto& t) { t.start = 4; }), ErrorKind::not_found, "export"));
  EXPECT_TRUE(
      fails_with(altered([](auto& t) { t.uuid = {}; }), ErrorKind::unsupported, "GPU-0000"));
  offer.reset();
  EXPECT_TRUE(fails_with(gpu::import_ipc(bytes), ErrorKind::not_found, "destroyed"));
}

TEST_F(GpuForeign, AnEmptyTensorIsExportedButOneWithoutAHandleIsNot) {
  const auto empty =
      gpu::import_ipc(gpu::export_ipc(counted({0, 3}, last_gpu()).freeze())->bytes());
  EXPECT_EQ(empty->shape(), Shape({0, 3}));
  EXPECT_EQ(empty->device(), last_gpu());
  EXPECT_TRUE(fails_with(gpu::export_ipc(counted({1}, cpu()).freeze()), ErrorKind::unsupported,
                         "not a GPU"));
  if (detail::Gpu::open(cuda(0)).unwrap()->has_virtual_memory) {
    EXPECT_TRUE(fails_with(gpu::export_ipc(node().tensor<float>({1}, cuda(0)).unwrap().share()),
                           ErrorKind::unsupported, "no classic IPC handle"));
  }
}

class GpuSafetensors : private WarmGpus, public InFolder {
 protected:
  ~GpuSafetensors() override { detail::Scratch::free_idle(cuda(0)); }

  Node node = Node::start().unwrap();
};

TEST_F(GpuSafetensors, GpuTensorsOfAnySizeAndStridesAreSavedAndLoaded) {
  BATON_NEEDS_KERNELS();
  const auto large = counted({2, (1 << 20) + 3}, cuda(0)).freeze();  // Each row takes two pieces.
  const Safetensors saved{.tensors = {{"large", large},
                                      {"strided", *large.slice(1, 1, 4)->transpose(0, 1)},
                                      {"scalar", counted({}, last_gpu(), 5).freeze()},
                                      {"empty", counted({0, 2}, cuda(0)).freeze()}}};
  save_safetensors(path, saved).unwrap();
  for (const Device device : {cpu(), last_gpu()}) {
    const auto loaded = load_safetensors(path, node, device).unwrap();
    EXPECT_EQ(values_in(loaded.tensors.at("strided")),
              Values({1, 1048580, 2, 1048581, 3, 1048582}));
    for (const auto& [name, tensor] : saved.tensors) {
      EXPECT_EQ(loaded.tensors.at(name).device(), device) << name;
      EXPECT_EQ(loaded.tensors.at(name).shape(), tensor.shape()) << name;
      EXPECT_TRUE(values_in(loaded.tensors.at(name)) == values_in(tensor)) << name;
    }
  }
}

TEST_F(GpuSafetensors, AMissingDeviceIsNamedAndADeviceMapRedirects) {
  const auto weight = counted({2}, cpu()).freeze();
  const auto names = {"head", "layers.1", "layers.1.bias", "layers.1.weight", "layers.10.weight"};
  Safetensors saved;
  for (const char* name : names) saved.tensors[name] = weight;
  save_safetensors(path, saved).unwrap();

  const auto missing = load_safetensors(path, node, cuda(99));
  EXPECT_TRUE(fails_with(missing, ErrorKind::unsupported, "no cuda:99"));
  EXPECT_TRUE(fails_with(missing, ErrorKind::unsupported, "\"head\""));
  EXPECT_TRUE(fails_with(load_safetensors(path, node, {{"layers", cuda(0)}}), ErrorKind::not_found,
                         "no key for tensor \"head\""));

  const DeviceMap map{
      {"", cpu()}, {"layers.1", last_gpu()}, {"layers.1.bias", cuda(0)}, {"unused", cuda(99)}};
  const auto loaded = load_safetensors(path, node, map).unwrap();
  std::vector<Device> devices;
  for (const auto& [name, tensor] : loaded.tensors) {
    devices.push_back(tensor.device());
    EXPECT_EQ(values_in(tensor), Values({0, 1}));
  }
  EXPECT_EQ(devices, std::vector({cpu(), last_gpu(), cuda(0), last_gpu(), cpu()}));

  auto strided = counted({4}, cuda(0)).slice(0, 0, 4, 2).unwrap();
  EXPECT_TRUE(fails_with(SafetensorsReader::open(path)->read_into(0, strided),
                         ErrorKind::invalid_argument, "not contiguous"));
}

}  // namespace
}  // namespace baton::test
