#include "cli/src/screen.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>

#include "cli/src/output.hpp"

namespace baton::cli {
namespace {

// The other screen, no cursor and no wrapping; and the reverse.
constexpr const char* kEnterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr const char* kLeaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l";

constexpr const char* kToTop = "\x1b[H";
constexpr const char* kClearLine = "\x1b[K";
constexpr const char* kClearRest = "\x1b[J";

constexpr std::size_t kUsualHeight = 24;

}  // namespace

Screen::Screen() {
  ::sigemptyset(&signals_);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH}) {
    ::sigaddset(&signals_, signal);
  }
  signal_queue_ = detail::Fd::open("watch for signals", [&] {
                    return ::signalfd(-1, &signals_, SFD_CLOEXEC);
                  }).unwrap();
  ::pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  enter();
}

Screen::~Screen() {
  leave();
  ::pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
}

void Screen::enter() {
  if (termios mode{}; ::tcgetattr(STDIN_FILENO, &mode) == 0) {
    keyboard_ = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  print(kEnterScreen);
}

void Screen::leave() noexcept {
  static_cast<void>(std::fputs(kLeaveScreen, stdout));
  static_cast<void>(std::fflush(stdout));
  if (keyboard_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*keyboard_);
}

std::size_t Screen::height() {
  winsize size{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  return size.ws_row != 0 ? size.ws_row : kUsualHeight;
}

void Screen::draw(std::string_view text) {
  std::string frame = kToTop;
  for (auto left = height(); left != 0 && !text.empty(); --left) {
    const auto line = detail::take_word(text, '\n');
    // A line break after the last line would scroll.
    frame.append(kClearLine).append(line).append(left > 1 ? "\n" : "");
  }
  print(frame + kClearRest);
}

Screen::Event Screen::wait_until(detail::Deadline deadline) {
  std::array<pollfd, 2> sources{{{.fd = signal_queue_.get(), .events = POLLIN},
                                 {.fd = keyboard_ ? STDIN_FILENO : -1, .events = POLLIN}}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - detail::Clock::now());
  if (::poll(sources.data(), sources.size(), static_cast<int>(std::max(left.count(), 0L))) == 0) {
    return Event::due;
  }
  if (sources[0].revents != 0) return on_signal();
  if (sources[1].revents == 0) return Event::redraw;
  char key = 0;
  return ::read(STDIN_FILENO, &key, 1) != 1 || key == 'q' ? Event::quit : Event::redraw;
}

Screen::Event Screen::on_signal() {
  signalfd_siginfo signal{};
  if (::read(signal_queue_.get(), &signal, sizeof(signal)) < 0) return Event::quit;
  if (signal.ssi_signo == SIGWINCH) return Event::redraw;
  if (signal.ssi_signo != SIGTSTP) return Event::quit;
  leave();
  static_cast<void>(std::raise(SIGSTOP));
  enter();
  return Event::redraw;
}

}  // namespace baton::cli
