@0xd27c09b488ed25bf;
# The payload of a message. Raise the protocol's version with any change.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("baton::schema");

const noStorage :UInt32 = 0xffffffff;

struct Value {
  # Two words of data and two pointers, whatever it holds.

  union {
    none @0 :Void;
    bool @1 :Bool;
    int @2 :Int64;
    uint @3 :UInt64;
    float @4 :Float64;
    text @5 :Data;  # Any bytes, NUL included. UTF-8 by convention.
    bytes @6 :Data;
    list @7 :List(Value);

    numbers :group {
      type @8 :UInt8;  # bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, counting from 0.
      data @9 :Data;   # Little-endian. A bool is one byte.
    }

    map @10 :List(Value);  # Keys and values by turns.

    record :group {
      names @11 :Data;
      # The record's name and then each field's, each ended by a NUL. One comparison tells a reader
      # that the sender has the same fields in the same order.

      fields @12 :List(Value);
    }

    alternative :group {
      name @13 :Data;
      value @14 :Value;
    }

    tensor :group {
      offset @15 :Int64;         # In elements, as are the strides.
      storage @16 :UInt32;       # An index into the frame's storages; noStorage without elements.
      dtype @17 :UInt8;
      access @18 :UInt8;         # 0 frozen, 1 unique (the receiver is the only holder), 2 shared.
      shape @19 :List(Int64);
      strides @20 :List(Int64);  # Null for row-major.
    }

    reference @21 :UInt32;  # An index into the frame's references.
  }
}
