#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "baton/detail/reader.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {

/// The arrays of a message that has arrived. Views of one block get one holding, which is of no
/// more of the block than they reach: so a row of a large array costs what a row does.
class IncomingArrays {
 public:
  explicit IncomingArrays(const detail::Reader& message) : message_(message) {}

  /// `tensor` is in the message. If it `is_copied` it has other receivers, and this one gets a
  /// copy.
  View view_of(const AnyTensor& tensor, Rights rights, const ArrayTag& tag);

 private:
  struct Held {
    StorageRef block;  // So that no other comes to have its address.
    StorageRef holding;
  };

  Extent part_to_hold(const AnyTensor& tensor);
  void measure(const detail::Reader& value);

  const detail::Reader& message_;
  std::map<std::pair<const detail::Storage*, Rights>, Held> holdings_;
  std::optional<std::unordered_map<const detail::Storage*, Extent>> reaches_;
};

}  // namespace baton::python
