@0x8830571576c5b193;
# Everything that one node says to another. Raise the protocol's version with any change.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("baton::schema");

using import "hosts.capnp".Notice;
using import "value.capnp".Value;

const protocolVersion :UInt32 = 4;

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
  loans @0 :List(Loan);    # The blocks that the payload's tensors name by index.
  accounts @1 :List(UInt64);  # For each of `refs`, an account whose owner hosts the actor, or 0.
  refs @2 :List(Ref);      # The actors and channel ends that the payload names by index.
  payload @3 :Value;
  places @25 :List(Place);  # For those of `loans` that are more than a block of a pool, in order.
  fromAnotherHost @26 :Bool;  # The payload, or a part of it, has crossed a network.

  union {
    message :group {
      flow @4 :UInt32;
      type @5 :UInt64;     # The `wire_id` of the payload's scoped name.
      request @6 :UInt64;  # 0 when no reply is wanted.
      deadline @28 :Deadline;
      counted @31 :Bool;    # A tell that is reported if it is lost.
      receipt @32 :UInt32;  # Not 0 if the sender keeps the message until the actor has begun it.
      sender @36 :UInt32;  # Tells one actor's messages from most others'.
    }
    reply :group {
      request @7 :UInt64;
      failure @29 :Failure;  # Set if the payload describes one, as for Python's exceptions.
    }
    failure :group {
      request @8 :UInt64;
      kind @9 :UInt8;
      text @10 :Text;
    }
    open :group {
      # Binds a flow to an actor, and asks for `down` when that actor ends.
      flow @11 :UInt32;
      actor @12 :UInt64;
    }
    close :group {
      flow @13 :UInt32;
    }
    down :group {
      actor @14 :UInt64;
      reason @15 :Reason;
    }
    order :group {
      actor @16 :UInt64;
      order @17 :UInt8;     # A `Command::Order`. Link and trace have a payload.
      request @22 :UInt64;  # Of a probe, a flush or a trace.
      news @37 :StreamNews;
    }
    room @18 :Void;       # A flow or the ring, which the peer found full, has room again.
    forget @19 :UInt64;   # No more loans will come through this account.
    spill @20 :Void;      # The real frame is in the only block of `loans`.
    discard @21 :UInt32;  # Only so many of `loans` were made: drop them and ignore the rest.
    log :group {
      # From a spawned process to its parent.
      level @23 :UInt8;
      text @24 :Text;
    }
    shorten @30 :Deadline;  # An earlier message's open deadline has become sooner.
    lost :group {
      # From a spawned process to its parent: so many messages to that name will never be handled.
      name @33 :Text;
      count @34 :UInt64;
      why @35 :Text;
    }
    notice @27 :Notice;   # Only between hosts.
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
  sole @4 :Bool;    # The sender gave up the only handle.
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
