@0x8830571576c5b193;
# Everything that one node says to another. Raise the protocol's version with any change.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("baton::schema");

using import "hosts.capnp".Notice;

const protocolVersion :UInt32 = 7;

struct Packet {
  # What crosses a socket, with descriptors beside it. All else crosses a ring, as a Frame.

  version @0 :UInt32;
  node @1 :UInt64;  # Whose peer socket and pool the first two descriptors are.
  pid @2 :UInt32;
  gone @12 :Bool;     # That node's peer socket has hung up, and is left out.
  claimed @13 :Bool;  # The last descriptor is an open claim on that node's pool.

  union {
    wake @3 :Void;     # Something needs attention, and no thread was listening for the futex.
    hello @4 :Void;     # Opens a link: peer socket, pool, the link's memory, and at a peer socket its socket.
    welcome @5 :Void;   # Answers a hello that came on a socket of its own: peer socket, pool.
    refusal @6 :Text;   # Answers a hello that is not welcome.
    account @7 :UInt64;    # Introduces an account's holder and owner to each other: peer socket, pool, journal.
                        # An owner that is gone needs no journal.
    slab :group {
      # Introduces a slab of an account's owner to its holder: the slab's memory, if it has a descriptor.
      account @8 :UInt64;
      id @9 :UInt64;
      size @10 :UInt64;
      description @11 :Data;
    }
  }
}

struct Frame {
  # serialization/src/frame.hpp reads and writes it by its offsets, and takes only the layout that it
  # writes. A second message may follow it, which is a Details.

  type @0 :UInt64;     # The `wire_id` of a message's scoped name.
  request @1 :UInt64;  # What a reply, a failure or an order is about. 0 when no reply is wanted.
  flow @2 :UInt32;
  receipt @3 :UInt32;  # Not 0 if the sender keeps the message until the actor has begun it.
  sender @4 :UInt32;   # Tells one actor's messages from most others'.
  kind @5 :Kind;
  counted @6 :UInt8;          # Not 0 for a tell that is reported if it is lost.
  fromAnotherHost @7 :UInt8;  # Not 0 if the payload, or a part of it, has crossed a network.

  loans @8 :List(Loan);  # The blocks that the payload's tensors name by index.
  payload @9 :Data;      # As baton/detail/payload_format.hpp describes. Empty for none.

  enum Kind {
    other @0;  # The details say which.
    message @1;
    reply @2;
    spill @3;    # The real frame is in the block of the only loan.
    discard @4;  # A frame could not make all its loans. These are those that it made: drop them.
  }
}

struct Details {
  accounts @0 :List(UInt64);  # For each of `refs`, an account whose owner hosts the actor, or 0.
  refs @1 :List(Ref);         # The actors and channel ends that the payload names by index.
  places @2 :List(Place);     # For those loans that are more than a block of a pool, in order.
  traceFlow @24 :UInt64;      # As `Envelope::trace_flow`.

  union {
    none @3 :Void;
    deadline @4 :Deadline;  # Of a message.
    failure @5 :Failure;    # In place of a reply, or of one whose payload describes it, as Python's do.
    open :group {
      # Binds a flow to an actor, and asks for `down` when that actor ends.
      flow @6 :UInt32;
      actor @7 :UInt64;
    }
    close :group {
      flow @8 :UInt32;
    }
    down :group {
      actor @9 :UInt64;
      reason @10 :Reason;
    }
    order :group {
      actor @11 :UInt64;
      order @12 :UInt8;  # A `Command::Order`. Link and trace have a payload.
      news @13 :StreamNews;
    }
    room @14 :Void;       # A flow or the ring, which the peer found full, has room again.
    forget @15 :UInt64;   # No more loans will come through this account.
    log :group {
      # From a spawned process to its parent.
      level @16 :UInt8;
      text @17 :Text;
    }
    shorten @18 :Deadline;  # An earlier message's open deadline has become sooner.
    lost :group {
      # From a spawned process to its parent: so many messages to that name will never be handled.
      name @19 :Text;
      count @20 :UInt64;
      why @21 :Text;
    }
    notice @22 :Notice;   # Only between hosts.
    cancel @23 :UInt64;   # The frame's request, which went to this actor, is withdrawn. It is still answered.
  }
}

struct Deadline {
  isSet @0 :Bool;
  clock @1 :UInt64;   # The sender's time namespace, or 0 if the receiver cannot share its clock.
  timeNs @2 :Int64;   # On that clock.
  leftNs @3 :Int64;   # When the frame was written.
  number @4 :UInt64;  # Not 0 for an open one, which `shorten` names so.
}

struct StreamNews {
  # How a channel's stream ends.
  kind @0 :UInt8;
  node @1 :UInt64;
  actor @2 :UInt64;
  isFinal @3 :Bool;
  text @4 :Text;
}

struct Failure {
  kind @0 :UInt8;
  text @1 :Text;
}

struct Loan {
  account @0 :UInt64;
  offset @1 :UInt64;
  size @2 :UInt64;  # 0 for a token.
  block @3 :UInt32;
  sole @4 :UInt32;  # Not 0 if the sender gave up the only handle.
}

struct Place {
  loan @0 :UInt32;  # An index in `loans`.
  slab @1 :UInt64;  # What the loan's offset is in, or 0 for a token.
  role @2 :UInt8;   # 0 the tensor's bytes, 1 a host copy of them, 2 no bytes, 3 keeps an event.
  gpu @3 :Data;     # The UUID of the tensor's GPU, or nothing for the host.
}

struct Ref {
  actor @0 :UInt64;
  name @1 :Text;
  capacity @2 :UInt32;
  overflow @3 :UInt8;
  strong @4 :Bool;
  isActor @5 :Bool;
  node @9 :UInt64;
  onWorker @8 :Bool;      # Which of the host's threads to wake for it.
  token @6 :Int32 = -1;  # The index in `loans` of the block that keeps the actor alive.
  ended @7 :Reason;      # Set when the sender already knows that the actor has ended.
  originNode @10 :UInt64;  # With `originActor`, the actor on another host that this one stands for.
  originActor @11 :UInt64;
  countsLosses @12 :Bool;  # A tell that it never handles is reported.
}

struct Reason {
  cause @0 :UInt8;
  code @1 :Int32;
  text @2 :Text;
}
