#include <unistd.h>

#include <future>
#include <limits>
#include <memory>
#include <optional>
#include <thread>

#include "cli/src/attachment.hpp"
#include "cli/src/commands.hpp"
#include "cli/src/formats.hpp"
#include "cli/src/output.hpp"
#include "cli/src/scope_options.hpp"
#include "cli/src/screen.hpp"

namespace baton::cli {
namespace {

struct TopOptions {
  Scope scope;
  double interval_seconds = 1;
  std::int64_t count = std::numeric_limits<std::int64_t>::max();
  bool json = false;
};

void stream_frames(const TopOptions& options) {
  Attachments attachments;
  Overview overview;
  for (std::int64_t frame = 0; frame < options.count; ++frame) {
    if (frame != 0) std::this_thread::sleep_for(Seconds(options.interval_seconds));
    attachments.update(options.scope);
    overview = Overview::of(survey(options.scope), overview);
    print(options.json ? as_json(overview)
                       : (frame != 0 ? "\n" : "") + as_text(overview, Order::pressing_first));
  }
}

/// Empty if the user quits first, who must not have to wait for a node that is silent.
std::optional<std::vector<NodeStatus>> survey_unless_quit(const Scope& scope, Screen& screen) {
  constexpr std::chrono::milliseconds kLookAtKeys{50};
  std::packaged_task<std::vector<NodeStatus>()> task([scope] { return survey(scope); });
  auto statuses = task.get_future();
  std::thread(std::move(task)).detach();
  while (statuses.wait_for(kLookAtKeys) != std::future_status::ready) {
    if (screen.wait_until(detail::Clock::now()) == Screen::Event::quit) return std::nullopt;
  }
  return statuses.get();
}

void draw_frames(const TopOptions& options) {
  Screen screen;
  Attachments attachments;
  Overview overview;
  for (std::int64_t frame = 0; frame < options.count; ++frame) {
    attachments.update(options.scope);
    auto statuses = survey_unless_quit(options.scope, screen);
    if (!statuses) return;
    overview = Overview::of(*std::move(statuses), overview);
    const auto due = detail::Clock::now() + Timeout(Seconds(options.interval_seconds)).length();
    auto event = Screen::Event::redraw;
    while (event == Screen::Event::redraw) {
      Screen::draw(as_text(overview, Order::pressing_first, Screen::height()));
      event = screen.wait_until(due);
    }
    if (event == Screen::Event::quit) return;
  }
}

}  // namespace

void add_top(CLI::App& app) {
  const auto options = std::make_shared<TopOptions>();
  auto* command = app.add_subcommand(
      "top", "Show what ps does, live, with the rate and latency of each method; q ends it");
  add_scope_options(*command, options->scope);
  add_seconds_option(*command, "-i,--interval", options->interval_seconds, 0.01,
                     "The time between frames");
  command->add_option("-n,--count", options->count, "End after this many frames")
      ->check(CLI::Range(std::int64_t{1}, options->count).description(""));
  command->add_flag("--json", options->json, "Print a line of JSON for each frame");
  command->callback([options] {
    raise_descriptor_limit();
    options->json || ::isatty(STDOUT_FILENO) == 0 ? stream_frames(*options) : draw_frames(*options);
  });
}

}  // namespace baton::cli
