#include "python/src/weights_arrays.hpp"

#include <nanobind/stl/string.h>

#include <memory>

#include "python/src/payload_arrays.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch.hpp"

namespace baton::python {
namespace {

/// Host memory that somebody else keeps alive.
class BorrowedStorage final : public detail::Storage {
 public:
  explicit BorrowedStorage(Extent extent) noexcept {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    assign(reinterpret_cast<std::byte*>(extent.start), extent.bytes());
  }

  [[nodiscard]] std::shared_ptr<detail::Pool> pool() const override { return detail::heap_pool(); }

 private:
  [[nodiscard]] bool is_exclusive() noexcept override { return false; }
  void release() noexcept override { std::default_delete<BorrowedStorage>()(this); }
};

std::optional<Tensor> borrow_tensor(nb::handle object) {
  std::optional<Array> array;
  if (is_ndarray(object)) {
    array = read_ndarray(object);
  } else if (is_torch(object)) {
    if (auto read = read_torch(object, false, Timeout::never())) array = std::move(read->array);
  }
  if (!array || array->device != cpu() || !array->is_aligned() || array->layout.numel() == 0) {
    return std::nullopt;
  }
  return detail::TensorAccess::make<Tensor>(
      StorageRef(*std::make_unique<BorrowedStorage>(array->extent).release()), array->layout);
}

Result<std::map<std::string, Tensor>> try_to_freeze(const nb::dict& arrays, Timeout timeout) {
  auto frozen = encode_for(Purpose::freeze, arrays, {.timeout = timeout}).value;
  return detail::decode<std::map<std::string, Tensor>>(frozen.reader());
}

/// Words that name the first of `arrays` that is no tensor. It copies each, so it is for errors.
std::string unlike_first_unfit(const nb::dict& arrays, Timeout timeout) {
  for (const auto [name, array] : arrays) {
    const nb::dict one;
    one[name] = array;
    if (try_to_freeze(one, timeout).is_err())
      return std::string(", unlike ") + nb::repr(name).c_str();
  }
  return "";
}

}  // namespace

std::map<std::string, Tensor> frozen_tensors(const nb::dict& arrays, Timeout timeout) {
  if (arrays.empty()) return {};
  auto tensors = try_to_freeze(arrays, timeout);
  if (tensors.is_err() && tensors.error().kind() == ErrorKind::type_mismatch) {
    throw Error(ErrorKind::type_mismatch,
                "weights are dense arrays of numbers in this machine's byte order" +
                    unlike_first_unfit(arrays, timeout) +
                    ": convert any that is sparse, quantized, conjugated or of another dtype");
  }
  return std::move(tensors).unwrap();
}

std::map<std::string, Tensor> borrowed_tensors(const nb::dict& arrays) {
  std::map<std::string, Tensor> tensors;
  const nb::dict rest;
  for (const auto [name, array] : arrays) {
    std::string text;
    auto tensor = nb::try_cast(name, text) ? borrow_tensor(array) : std::nullopt;
    if (tensor) {
      tensors.emplace(std::move(text), *std::move(tensor));
    } else {
      rest[name] = array;
    }
  }
  tensors.merge(frozen_tensors(rest, Timeout::never()));
  return tensors;
}

}  // namespace baton::python
