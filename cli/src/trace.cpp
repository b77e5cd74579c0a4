#include <fmt/core.h>

#include <fstream>
#include <memory>

#include "cli/src/commands.hpp"
#include "cli/src/perfetto.hpp"
#include "cli/src/recorder.hpp"
#include "cli/src/scope_options.hpp"

namespace baton::cli {
namespace {

struct TraceOptions {
  Scope scope;
  double seconds = 5;
  std::string path = "baton.pftrace";
  std::uint64_t mebibytes = 128;
};

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void run_trace(const TraceOptions& options) {
  raise_descriptor_limit();
  const auto path = detail::in_quotes(options.path);
  Recorder recorder(options.scope, options.mebibytes << 20);
  std::ofstream file(options.path, std::ios::binary);
  if (!file) throw detail::system_error("create " + path, errno);
  fmt::print(stderr, "Recording {}, and any that start, for {} s. Ctrl-C ends it early.\n",
             counted(recorder.node_count(), "node"), options.seconds);
  recorder.run_until(detail::Clock::now() + Timeout(Seconds(options.seconds)).length());

  const auto node_count = recorder.node_count();
  const Recording recording = std::move(recorder).finish();
  const auto timeline = Timeline::of(recording);
  write_perfetto(timeline, file);
  file.close();
  if (!file) throw detail::system_error("write " + path, errno);
  for (const auto& gap : recording.gaps) fmt::print(stderr, "baton: {}\n", gap);
  if (node_count == 0) throw Error(ErrorKind::not_found, "no node of this user was recorded");
  fmt::print(stderr, "Wrote {} of {} over {:.1f} s to {}. Open it at https://ui.perfetto.dev\n",
             counted(timeline.slices.size(), "event"), counted(node_count, "node"),
             Seconds(std::chrono::nanoseconds(recording.ended - recording.began)).count(), path);
}

}  // namespace

void add_trace(CLI::App& app) {
  constexpr std::uint64_t kMostMebibytes = 16'384;
  const auto options = std::make_shared<TraceOptions>();
  auto* command = app.add_subcommand(
      "trace", "Record handlers, waits, copies and restarts into a timeline for Perfetto");
  add_scope_options(*command, options->scope);
  add_seconds_option(*command, "-d,--duration", options->seconds, 0.01, "How long to record");
  command->add_option("-o,--output", options->path, "The file to write")
      ->type_name("FILE")
      ->capture_default_str();
  command->add_option("--memory", options->mebibytes, "The recording ends when this much is full")
      ->type_name("MIB")
      ->capture_default_str()
      ->check(CLI::Range(std::uint64_t{1}, kMostMebibytes).description(""));
  command->callback([options] { run_trace(*options); });
}

}  // namespace baton::cli
