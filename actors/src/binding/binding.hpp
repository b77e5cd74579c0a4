#pragma once

// All that a binding for another language may use of the core, beside the public headers. It
// includes no other private header of actors/ or transport/, so a change to anything that is not
// named here cannot break it.

// The process's node: starting it, hurrying its shutdown, and its parts.
#include "actors/src/node/core.hpp"

// Actors whose handlers are in that language, on threads of their own or in spawned processes.
#include "actors/src/actor/actor.hpp"
#include "actors/src/mailbox/forwarder.hpp"
#include "actors/src/spawn/child_main.hpp"
#include "actors/src/spawn/process_template.hpp"

// Futures, and waits that are made in slices so that the language can run its signal handlers.
#include "actors/src/mailbox/reply_slot.hpp"
#include "actors/src/runtime/pending_answer.hpp"
#include "actors/src/runtime/ready_fd.hpp"
#include "actors/src/runtime/spin.hpp"
#include "transport/src/os/socket.hpp"

// The ends of channels, and what becomes of a sender that an exception or a pickle has.
#include "actors/src/channels/ends.hpp"
#include "actors/src/channels/sender_holders.hpp"
#include "actors/src/mailbox/stream_senders.hpp"

// Both ends of a stream.
#include "actors/src/streams/stream_inbox.hpp"
#include "actors/src/streams/stream_producer.hpp"

// Queues for many writers and readers, without the ends that close them.
#include "actors/src/work_queue/broker.hpp"
#include "actors/src/work_queue/client.hpp"

// Reaching another process of this host, to redeem what it has pickled.
#include "actors/src/discovery/call.hpp"
#include "actors/src/remote/proxy.hpp"

// What a forked child inherits, and what SIGTERM does.
#include "actors/src/node/inherited_refs.hpp"
#include "actors/src/signals/last_wind_down.hpp"
#include "actors/src/signals/sigterm.hpp"
#include "transport/src/fork/fork_loans.hpp"
#include "transport/src/fork/forked_child.hpp"

// A child's failed constructor, log, output and debugger.
#include "actors/src/mailbox/construction_reply.hpp"
#include "actors/src/remote/parents_log.hpp"
#include "actors/src/runtime/debugger_prompt.hpp"

// The blocks behind arrays, and further mappings of their pools.
#include "transport/src/ledger/lendable.hpp"
#include "transport/src/memory/pool_memory.hpp"

// Workers that share a block with their caller: its pool as they see it, and the cores to spin on.
#include "transport/src/os/cpu_limits.hpp"
#include "transport/src/os/processor.hpp"
#include "transport/src/peer/peer.hpp"
