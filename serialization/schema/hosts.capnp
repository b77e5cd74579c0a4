@0xa94f6c1e7b3d2085;
# What nodes on different hosts say besides frames. Raise the protocol's version with any change.
#
# A frame between hosts names a target by its *handle*, a number that the target's side gives it and
# never uses again. Of a loan only the size counts, and the bytes follow the frame.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("baton::schema");

struct Greeting {
  # The first 256 bytes each way, padded with zeros. The listener speaks first.
  version @0 :UInt32;
  node @1 :UInt64;
  poolBytes @2 :UInt64;
  lostAfterNs @3 :UInt64;  # How long it bears with silence.
}

struct Notice {
  union {
    goodbye @0 :Void;  # The node is shutting down, and has sent everything.
    taken :group {
      # So many more messages have left the mailbox.
      handle @1 :UInt64;
      count @2 :UInt32;
    }
    release :group {
      # So many of the strong refs that came with this handle are gone.
      handle @3 :UInt64;
      count @4 :UInt64;
    }
    forget @5 :UInt64;  # Answers `down`: the handle will not be named again.
    pull :group {
      # There is room for a frame's tensors. Transfers of one flow are wanted one after the other.
      transfer @6 :UInt64;
      flow @7 :UInt64;
    }
    decline @8 :UInt64;  # There never will be.
    withdraw :group {
      # The rest of a transfer cannot be sent.
      transfer @9 :UInt64;
      kind @10 :UInt8;
      text @11 :Text;
    }
  }
}
