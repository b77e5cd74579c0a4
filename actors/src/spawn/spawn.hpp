#pragma once

#include <optional>
#include <string>

#include "actors/src/actor/actor.hpp"
#include "baton/detail/spawning.hpp"

// What a parent tells the process that it spawns: first how to start its node, in an environment
// variable, and then what to run, in a request to its spawn inbox.

namespace baton::detail {

struct ChildConfig {
  static constexpr const char* kVariable = "BATON_PARENT";

  int socket = -1;
  NodeOptions options;

  [[nodiscard]] std::string to_text() const;
  static std::optional<ChildConfig> from_text(const std::string& text);
};

/// The request is a list of this and the constructor's arguments. The reply is a ref.
struct SpawnRequest {
  std::string type;
  Protocol protocol;
  std::string name;
  std::uint32_t mailbox = 0;
  Overflow overflow = Overflow::wait;
  bool dedicated_thread = false;
  std::uint32_t max_concurrency = 1;
  std::uint32_t rank = 0;
  bool is_internal = false;
  std::optional<AnyRef> lasting_ref;  ///< If it is supervised.
  /// The reply is only the name of the type that would run, and the real request follows.
  bool asks_for_type = false;
};
BATON_MESSAGE(SpawnRequest, type, protocol, name, mailbox, overflow, dedicated_thread,
              max_concurrency, rank, is_internal, lasting_ref, asks_for_type)

/// Constructs an actor and opens its mailbox. It runs once it is started.
struct NewActor {
  std::shared_ptr<Actor> actor;
  StrongRefPtr strong;

  /// That of the actor whose constructor the calling thread runs.
  static inline constinit thread_local std::optional<std::uint32_t> rank_in_construction;

  static Result<NewActor> create(Messaging& messaging, SpawnOptions options,
                                 const std::string& type, std::uint64_t number, bool is_internal,
                                 MakeBehavior make);
};

}  // namespace baton::detail
