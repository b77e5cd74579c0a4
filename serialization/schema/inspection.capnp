@0xd6a41f7be09c3a52;
# What a node answers the `baton` command. Raise `snapshotVersion` with any change.
# actors/src/inspection/snapshot.hpp says what each means.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("baton::schema");

const snapshotVersion :UInt32 = 2;

struct Snapshot {
  version @0 :UInt32;
  node @1 :UInt64;
  timeNs @2 :UInt64;
  stallAfterNs @3 :UInt64;
  omitted @4 :UInt64;

  counters @5 :List(Counter);
  copies @6 :List(Copies);
  mailboxes @7 :List(Mailbox);
  waits @8 :List(Wait);
  pools @9 :List(Pool);
  lent @10 :List(Share);
  borrowed @11 :List(Share);
  pinned @12 :List(Share);
  methods @13 :List(Method);

  struct Counter {
    name @0 :Text;
    value @1 :UInt64;
  }

  struct Copies {
    reason @0 :Text;
    count @1 :UInt64;
    bytes @2 :UInt64;
  }

  struct Mailbox {
    number @0 :UInt64;
    name @1 :Text;
    kind @2 :UInt8;
    capacity @3 :UInt32;
    queued @4 :UInt64;
    taken @5 :UInt64;
    dropped @6 :UInt64;
    restarts @7 :UInt64;
    inHandler @8 :Bool;
    ageNs @9 :UInt64;
    method @10 :Text;
    handlers @11 :UInt16;
    fullForNs @12 :UInt64;
  }

  struct Method {
    mailbox @0 :UInt64;
    name @1 :Text;
    calls @2 :UInt64;
    totalNs @3 :UInt64;
    buckets @4 :List(UInt16);  # Those that are not empty.
    counts @5 :List(UInt64);   # For each of them.
  }

  struct Wait {
    waiter @0 :UInt64;
    kind @1 :UInt8;
    node @2 :UInt64;
    number @3 :UInt64;
    name @4 :Text;
  }

  struct Pool {
    memory @0 :Text;
    used @1 :UInt64;
    reserved @2 :UInt64;
    budget @3 :UInt64;
  }

  struct Share {
    node @0 :UInt64;
    pid @1 :UInt32;
    memory @2 :Text;
    blocks @3 :UInt64;
    bytes @4 :UInt64;
  }
}
