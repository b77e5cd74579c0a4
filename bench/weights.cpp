// Publishing a version to another process, and its file beside one plain read of the same bytes.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "bench/learning.hpp"

namespace baton::bench {
namespace {

void time_weights(const Node& node, int count, std::int64_t length) {
  std::map<std::string, Tensor> tensors;
  for (int index = 0; index < count; ++index) {
    auto tensor = node.tensor<float>({length}).unwrap();
    std::ranges::fill(tensor.span<float>().unwrap(), 1.0F);
    tensors[fmt::format("layers.{}.weight", index)] = std::move(tensor).freeze();
  }
  const auto ends = Weights::create(node).unwrap();
  const auto worker =
      node.spawn_process<VersionReader>({.dedicated_thread = true}, ends.reader).unwrap();
  const auto publish = [&] {
    const std::uint64_t number = ends.publisher.publish(tensors).get().unwrap();
    if (worker.ask(number).get().unwrap() != static_cast<float>(count)) {
      throw std::runtime_error("a version is wrong");
    }
  };

  const auto path = std::filesystem::temp_directory_path() / fmt::format("baton-{}", ::getpid());
  save_weights(path, {.number = 1, .tensors = tensors}).unwrap();
  std::vector<char> bytes(std::filesystem::file_size(path));
  const auto load = [&] {
    if (load_weights(path, node).unwrap().tensors.size() != tensors.size()) {
      throw std::runtime_error("a file is wrong");
    }
  };
  const auto read = [&] { std::ifstream(path).read(bytes.data(), std::ssize(bytes)); };

  const auto samples = interleave(
      5, {[&] { return time_on_average(10, publish); }, [&] { return time_on_average(3, load); },
          [&] { return time_on_average(3, read); }});
  std::filesystem::remove(path);
  Report::heading(fmt::format("Weights of {} tensors of {} KiB", count, length / 256));
  Report::line("Publish, until read", samples[0].describe("us"));
  Report::line("Load a file", samples[1].describe("us"));
  Report::line("Read its bytes alone", samples[2].describe("us"));
}

}  // namespace

void weights(Report& /*report*/) {
  const auto node = Node::start().unwrap();
  for (const int count : {20, 200, 2'000}) time_weights(node, count, 1 << 10);
  time_weights(node, 40, 1 << 18);
}

}  // namespace baton::bench
