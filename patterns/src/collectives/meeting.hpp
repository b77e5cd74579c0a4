#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "baton/group.hpp"
#include "patterns/src/collectives/store.hpp"
#include "patterns/src/collectives/wait_limit.hpp"

namespace baton::detail::collectives {

/// How ranks that know only where to meet get each other's contacts.
///
/// Rank 0 shows the roster: a nonce, and a line for each rank that has come. Every other rank shows
/// that nonce and its own line, which has a nonce too. So nobody heeds what a killed run has left.
/// Keep the meeting until every rank is known to have read the roster.
class Meeting {
 public:
  /// Fails with `invalid_argument` unless the options name a meeting.
  static Result<Meeting> open(const GroupOptions& options);

  /// The IP address by which this rank is known, if its options give none.
  [[nodiscard]] Result<std::string> default_host() const;

  /// Every rank's contact.
  Result<std::vector<std::string>> hold(const Node& node, const std::string& contact,
                                        WaitLimit& limit);

 private:
  Meeting() = default;

  Result<void> take_as_root(std::string_view text);
  Result<void> take_as_non_root(std::string_view text);
  Result<void> show_roster();
  [[nodiscard]] Result<void> check_terms() const;
  [[nodiscard]] std::string describe_missing() const;

  Place place_;
  std::string where_;
  std::string terms_;  ///< What all ranks' options must have in common.
  std::optional<HostPort> endpoint_;
  std::unique_ptr<Store> store_;

  std::string nonce_;               ///< Rank 0's.
  std::string own_line_;            ///< RANK NONCE TERMS CONTACT
  std::vector<std::string> lines_;  ///< By rank, and empty for one that has not come.
};

}  // namespace baton::detail::collectives
