#include "patterns/src/collectives/meeting.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "baton/detail/parse_number.hpp"
#include "patterns/src/collectives/nonce.hpp"

namespace baton::detail::collectives {
namespace {

/// It changes when ranks of two versions could no longer work together.
constexpr int kGroupProtocol = 1;
constexpr std::size_t kMaxRosterLine = 512;
constexpr std::array kBackendNames = {"shared_memory", "gloo", "nccl"};

struct RosterLine {
  explicit RosterLine(std::string_view text)
      : rank(parse_number<int>(take_word(text)).value_or(-1)),
        nonce(take_word(text)),
        terms(take_word(text)),
        contact(text) {}

  int rank;
  std::string_view nonce;
  std::string_view terms;
  std::string_view contact;
};

}  // namespace

Result<Meeting> Meeting::open(const GroupOptions& options) {
  constexpr std::string_view kFile = "file:";
  constexpr std::string_view kTcp = "tcp://";
  Meeting meeting;
  meeting.place_ = {options.rank, options.size};
  meeting.where_ = options.meeting;
  meeting.terms_ = fmt::format("size={},backend={},protocol={}", options.size,
                               kBackendNames.at(static_cast<int>(options.backend)), kGroupProtocol);
  const std::string& where = options.meeting;
  const bool is_text = where.find('\0') == std::string::npos;
  if (is_text && where.starts_with(kFile) && where != kFile) {
    meeting.store_ = open_file_store(where.substr(kFile.size()), meeting.place_);
  } else if (is_text && where.starts_with(kTcp)) {
    meeting.endpoint_ = BATON_TRY(parse_endpoint(where.substr(kTcp.size())));
    meeting.store_ = BATON_TRY(open_tcp_store(*meeting.endpoint_, meeting.place_));
  } else if (!where.empty() || options.size != 1) {
    return Error(ErrorKind::invalid_argument,
                 "a meeting is file:PATH or tcp://HOST:PORT, not " + in_quotes(where));
  }
  return meeting;
}

Result<std::string> Meeting::default_host() const {
  if (endpoint_) return local_host_for(*endpoint_);
  return std::string("127.0.0.1");
}

Result<std::vector<std::string>> Meeting::hold(const Node& node, const std::string& contact,
                                               WaitLimit& limit) {
  if (!store_) return std::vector{contact};
  const bool is_root = place_.rank == 0;
  own_line_ = fmt::format("{} {} {} {}", place_.rank, make_nonce(), terms_, contact);
  lines_.assign(place_.size, "");
  if (is_root) {
    nonce_ = make_nonce();
    lines_[0] = own_line_;
    BATON_TRY(show_roster());
  }
  while (true) {
    for (const auto& text : BATON_TRY(store_->look())) {
      BATON_TRY(is_root ? take_as_root(text) : take_as_non_root(text));
    }
    if (const auto agreed = check_terms(); agreed.is_err()) {
      // So that the others can read of it too.
      for (WaitLimit grace(std::chrono::seconds(1), {}); is_root && !grace.has_expired();) {
        for (const auto& text : BATON_TRY(store_->look())) BATON_TRY(take_as_root(text));
        BATON_TRY(grace.pause(node));
      }
      return agreed.error();
    }
    if (lines_[place_.rank] == own_line_ && std::ranges::count(lines_, "") == 0) break;
    if (limit.has_expired()) return limit.timed_out(describe_missing());
    BATON_TRY(limit.pause(node));
  }
  std::vector<std::string> contacts;
  contacts.reserve(lines_.size());
  for (const auto& line : lines_) contacts.emplace_back(RosterLine(line).contact);
  return contacts;
}

Result<void> Meeting::take_as_root(std::string_view text) {
  if (take_word(text, '\n') != nonce_) return {};
  const int rank = RosterLine(text).rank;
  const bool is_line = text.size() <= kMaxRosterLine && text.find('\n') == std::string_view::npos;
  if (!is_line || rank <= 0 || rank >= place_.size || lines_[rank] == text) return {};
  lines_[rank] = text;
  return show_roster();
}

Result<void> Meeting::show_roster() {
  std::string roster = nonce_;
  for (const auto& line : lines_) {
    if (!line.empty()) roster.append("\n").append(line);
  }
  return store_->show(roster);
}

Result<void> Meeting::take_as_non_root(std::string_view text) {
  const auto nonce = take_word(text, '\n');
  lines_.assign(place_.size, "");
  while (!text.empty()) {
    const auto line = take_word(text, '\n');
    const int rank = RosterLine(line).rank;
    if (rank >= 0 && rank < place_.size) lines_[rank] = line;
  }
  if (nonce == nonce_) return {};
  nonce_ = nonce;
  return store_->show(nonce_ + "\n" + own_line_);
}

Result<void> Meeting::check_terms() const {
  if (lines_[place_.rank] != own_line_) return {};  // The roster may be an old one.
  for (const auto& text : lines_) {
    const RosterLine line(text);
    if (text.empty() || line.terms == terms_) continue;
    return Error(ErrorKind::invalid_argument,
                 fmt::format("the ranks' options differ: rank {} has {}, but rank {} has {}",
                             place_.rank, terms_, line.rank, printable(line.terms)));
  }
  return {};
}

std::string Meeting::describe_missing() const {
  const auto at = " at " + in_quotes(where_);
  if (lines_[0].empty()) return "rank 0" + at + ", without which no other is seen";
  if (lines_[place_.rank] == own_line_) {
    return place_.name_ranks([&](int rank) { return lines_[rank].empty(); }) + at;
  }
  return fmt::format(
      "rank 0{} to admit this one: it has ended, has another size, or has another rank {}", at,
      place_.rank);
}

}  // namespace baton::detail::collectives
