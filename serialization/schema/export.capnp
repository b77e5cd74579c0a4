@0xe3b1a7c45d2f9861;
# What `Node::export_tensor` gives. Raise `exportVersion` with any change.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("baton::schema");

const exportMagic :UInt64 = 0x7078456e6f746142;  # "BatonExp" in memory.
const exportVersion :UInt32 = 1;

struct Export {
  magic @0 :UInt64;
  version @1 :UInt32;

  node @2 :UInt64;           # The exporter. No other node is shown the key.
  addresses @3 :List(Text);  # Where it listens, in the order in which to try them.

  keyHigh @4 :UInt64;
  keyLow @5 :UInt64;
}
