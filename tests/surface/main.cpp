#include <baton/gpu/copy.hpp>
#include <baton/host.hpp>
#include <baton/replay.hpp>
#include <cstdlib>
#include <filesystem>

#include "tests/surface/surface.hpp"

namespace surface {

void check(bool holds, const char* condition, const char* file, int line) {
  if (!holds) ADD_FAILURE_AT(file, line) << condition;
}

TensorMut counted(Shape shape) {
  auto tensor = TensorMut::on_heap<float>(shape).unwrap();
  for (float next = 0; float& element : tensor.span<float>().unwrap()) element = next++;
  return tensor;
}

Floats floats_of(const baton::AnyTensor& tensor) {
  auto copy = TensorMut::on_heap(DType::f32, tensor.shape()).unwrap();
  baton::gpu::copy(tensor, copy).unwrap();
  const auto elements = copy.span<float>().unwrap();
  return {elements.begin(), elements.end()};
}

Surface::Surface() : folder_(::testing::TempDir() + "baton-surface-XXXXXX") {
  if (::mkdtemp(folder_.data()) == nullptr) throw baton::Error("cannot make a temporary folder");
}

Surface::~Surface() { std::filesystem::remove_all(folder_); }

int play(const baton::Node& node, Player::Script script) {
  return node.spawn<Player>(std::move(script))->ask(0).get().unwrap();
}

}  // namespace surface

int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == std::string_view("--adder")) {
    return baton::host<surface::Adder>(argc, argv).value_or(1);
  }
  return baton::testing::main<surface::Adder, surface::Doubler, baton::Replay>(argc, argv);
}
