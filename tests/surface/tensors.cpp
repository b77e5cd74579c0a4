#include <baton/dlpack.hpp>
#include <baton/node.hpp>
#include <baton/sparse.hpp>
#include <baton/stats.hpp>
#include <baton/tensor.hpp>

#include "tests/surface/surface.hpp"

namespace surface {

static_assert(!std::copy_constructible<TensorMut> && std::copyable<Tensor>);

TEST_F(Surface, TensorProperties) {
  const Tensor whole = counted({2, 3}).freeze();
  const Tensor row = whole.select(0, 1).unwrap();
  const baton::AnyTensor& any = row;
  CHECK(any.dtype() == DType::f32 && any.rank() == 1 && any.device() == baton::cpu());
  CHECK(any.shape() == Shape({3}) && any.strides() == Shape({1}) && any.offset() == 3);
  CHECK(any.numel() == 3 && any.nbytes() == 12 && any.is_contiguous());
  CHECK(any.same_storage(whole) && !any.clone()->same_storage(whole));
  CHECK(printed(whole) == "f32[2, 3]");
}

TEST_F(Surface, FrozenTensors) {
  Tensor tensor = counted({2, 3}).freeze();
  CHECK(tensor.span<float>().unwrap()[4] == 4 && *tensor.at<float>({1, 2}).unwrap() == 5);
  CHECK(tensor.bytes()->data() == tensor.data());
  CHECK(floats_of(*tensor.slice(1, 0, 3, 2)) == Floats{0, 2, 3, 5});
  CHECK(tensor.transpose(0, 1)->contiguous()->strides() == Shape({2, 1}));
  CHECK(tensor.permute({1, 0})->shape() == Shape({3, 2}));
  CHECK(tensor.reshape({-1})->expand({2, 6})->strides() == Shape({0, 1}));
  CHECK(tensor.chunk(3, 1)->size() == 3 && tensor.to(baton::cpu())->same_storage(tensor));

  CHECK(fails(Tensor(tensor).try_into_mut(), ErrorKind::invalid_argument));
  CHECK(!Tensor(tensor).into_mut()->same_storage(tensor));
  CHECK(std::move(tensor).try_into_mut().is_ok());
}

TEST_F(Surface, WritableTensors) {
  TensorMut tensor = counted({2, 3});
  const TensorMut& constant = tensor;
  *tensor.at<float>({0, 0}).unwrap() = 7;
  CHECK(*constant.at<float>({0, 0}).unwrap() == 7 && constant.span<float>().unwrap()[0] == 7);
  CHECK(tensor.bytes()->data() == tensor.data() && constant.bytes()->data() == constant.data());

  tensor = std::move(tensor).transpose(0, 1).unwrap().permute({1, 0}).unwrap();
  tensor = std::move(tensor).slice(1, 0, 3, 2).unwrap().contiguous().unwrap();
  tensor = std::move(tensor).reshape({1, 4}).unwrap().select(0, 0).unwrap();
  auto halves = std::move(tensor).to(baton::cpu()).unwrap().chunk(2).unwrap();
  CHECK(floats_of(halves[0]) == Floats{7, 2});

  const SharedTensor shared = std::move(halves[1]).share();
  const SharedTensor other = shared;
  other.span<float>().unwrap()[1] = 9;
  CHECK(floats_of(shared) == Floats{3, 9});
}

TEST_F(Surface, TensorsThroughDlpack) {
  const Tensor frozen = counted({2}).freeze();
  CHECK(baton::from_dlpack(frozen.to_dlpack())->same_storage(frozen));
  CHECK(baton::from_dlpack(frozen.to_dlpack_versioned())->same_storage(frozen));
  CHECK(baton::from_dlpack<SharedTensor>(counted({2}).to_dlpack())->numel() == 2);
  CHECK(baton::from_dlpack<SharedTensor>(counted({2}).to_dlpack_versioned())->numel() == 2);
}

TEST_F(Surface, TensorsInAPool) {
  const auto& node = start_node({.pool_bytes = 1 << 20});
  const auto cpu = baton::cpu();
  CHECK(baton::is_in_pool(*node.tensor<float>({2})) && !baton::is_in_pool(counted({2})));
  CHECK(node.tensor<float>({2}, 1s) && node.tensor<float>({2}, cpu, 1s));
  CHECK(node.tensor(DType::u8, {2}, 1s) && node.tensor(DType::u8, {2}, cpu, 1s));
  CHECK(node.try_tensor<float>({2}, cpu));
  CHECK(fails(node.try_tensor(DType::u8, {2 << 20}, cpu), ErrorKind::exhausted));

  const Floats values = {1, 2};
  const auto copy = node.copy_of(values, {2}, 1s).unwrap();
  CHECK(floats_of(*node.copy_of(copy, 1s)) == values);
  CHECK(floats_of(*node.copy_of(copy, cpu, 1s)) == values);
  CHECK(floats_of(*node.copy_of(copy.bytes().unwrap(), DType::f32, {2}, 1s)) == values);

  const baton::Stats stats = node.stats();
  CHECK(stats.live_blocks == 1 && stats.live_bytes >= 8 && stats.peak_bytes > stats.live_bytes);
  CHECK(stats.pool_bytes == 1 << 20 && stats.bytes_copied == 32 && stats.bytes_staged == 0);
  CHECK(stats.borrowed_blocks == 0 && stats.pinned_bytes == 0 && stats.messages_dropped == 0);
  CHECK(stats.actors == 0 && stats.blocked_actors == 0 && stats.stalled_actors == 0);
  CHECK(stats.deadlocks == 0);
  CHECK(stats.peers == 0 && stats.restarts == 0 && stats.hosts == 0 && stats.messages_lost == 0);
  CHECK(stats.asks_expired == 0 && stats.failures_unread == 0);
}

TEST_F(Surface, SparseTensors) {
  baton::SparseTensor sparse{.indices = TensorMut::on_heap(DType::i64, {1, 2}).unwrap().freeze(),
                             .values = counted({2}).freeze(),
                             .shape = {5}};
  CHECK(sparse.check());
  sparse.values = counted({3}).freeze();
  CHECK(fails(sparse.check(), ErrorKind::invalid_argument));
}

}  // namespace surface
