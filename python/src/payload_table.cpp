#include "python/src/payload_table.hpp"

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "patterns/src/nesting.hpp"
#include "python/src/payload_forms.hpp"
#include "python/src/tensor_view.hpp"

namespace baton::python {
namespace {

using detail::TensorAccess;

constexpr std::uint64_t kLargestBlockInTable = 4096;

/// What a row of the table begins with. All but `other` go on with an array's label and layout.
enum class RowKind : std::uint8_t {
  other,           ///< The item is the next part.
  no_block,        ///< Followed by the rights.
  earlier_block,   ///< Followed by its number.
  block_in_table,  ///< Followed by the rights and the bytes.
  block_in_part,   ///< The next part is all of it.
};

struct BlockWithRights {
  StorageRef storage;
  Rights rights = Rights::frozen;
};

class TableWriter {
 public:
  void add(Value& item) {
    const auto* const label = detail::nesting::label_in(item);
    const Value& bare = label != nullptr ? *label->value : item;
    const auto* const tensor = detail::nesting::tensor_in(bare);
    // Such a snapshot has to stay a block, for whose life the sender keeps the file.
    const bool names_file = label != nullptr && ArrayTag::names_file(label->name);
    if (tensor == nullptr || tensor->device() != cpu() || names_file) {
      put(RowKind::other);
      parts_.push_back(std::move(item));
      return;
    }
    put_block({TensorAccess::storage(*tensor), rights_in(bare)});
    put_run(std::span(label != nullptr ? std::string_view(label->name) : std::string_view()));
    put(tensor->dtype());
    put(tensor->offset());
    put_run(std::span(tensor->shape().begin(), tensor->rank()));
    put_run(std::span(tensor->strides().begin(), tensor->rank()));
  }

  Value::List finish(Timeout timeout) && {
    parts_.front() = tensor_of_bytes(table_, timeout);
    return std::move(parts_);
  }

 private:
  template <class T>
  void put(T field) {
    table_.append(reinterpret_cast<const char*>(&field), sizeof(field));
  }

  template <class T>
  void put_run(std::span<const T> run) {
    put(static_cast<std::uint32_t>(run.size()));
    if (!run.empty()) table_.append(reinterpret_cast<const char*>(run.data()), run.size_bytes());
  }

  void put_block(const BlockWithRights& block) {
    if (!block.storage) {
      put(RowKind::no_block);
      put(block.rights);
      return;
    }
    const std::uint64_t size = block.storage->size();
    const auto [known, is_new] = numbers_.try_emplace(block.storage.get(), numbers_.size());
    if (!is_new) {
      put(RowKind::earlier_block);
      put(known->second);
    } else if (block.rights != Rights::shared && size <= kLargestBlockInTable) {
      put(RowKind::block_in_table);
      put(block.rights);
      put_run(std::span<const std::byte>(block.storage->data(), size));
    } else {
      put(RowKind::block_in_part);
      parts_.push_back(
          tensor_with(block.rights, block.storage, Array::of_bytes({0, size}, cpu()).layout));
    }
  }

  std::string table_;
  Value::List parts_ = Value::List(1);
  std::unordered_map<const detail::Storage*, std::size_t> numbers_;
};

class TableReader {
 public:
  explicit TableReader(Value::List& parts) : parts_(parts) {
    const auto* const table = next_part().get_if<Tensor>();
    check(table != nullptr);
    rest_ = table->bytes().unwrap();
  }

  [[nodiscard]] bool is_at_end() const { return rest_.empty(); }

  /// Valid until the next call.
  Value& next_item() {
    const auto kind = get<RowKind>();
    if (kind == RowKind::other) return next_part();
    array_ = get_array(kind);
    return array_;
  }

 private:
  Value get_array(RowKind kind) {
    const BlockWithRights block = get_block(kind);
    const auto label = get_bytes(get<std::uint32_t>());
    const auto dtype = get<DType>();
    const auto offset = get<std::int64_t>();
    const Dims shape = get_dims();
    const Dims strides = get_dims();
    const std::uint64_t size = block.storage ? block.storage->size() : 0;
    Value array = tensor_with(block.rights, block.storage,
                              Layout::strided(dtype, shape, strides, offset, size).unwrap());
    if (label.empty()) return array;
    return Value::Alternative{{reinterpret_cast<const char*>(label.data()), label.size()},
                              std::make_unique<Value>(std::move(array))};
  }

  static void check(bool holds) {
    if (!holds) throw Error(ErrorKind::malformed, "the message has a damaged table of arrays");
  }

  Value& next_part() {
    check(parts_taken_ < parts_.size());
    return parts_[parts_taken_++];
  }

  std::span<const std::byte> get_bytes(std::size_t count) {
    check(count <= rest_.size());
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  template <class T>
  T get() {
    T field{};
    std::memcpy(&field, get_bytes(sizeof(field)).data(), sizeof(field));
    return field;
  }

  Dims get_dims() {
    Dims dims;
    for (auto left = get<std::uint32_t>(); left != 0; --left) dims.push_back(get<std::int64_t>());
    return dims;
  }

  BlockWithRights get_block(RowKind kind) {
    if (kind == RowKind::no_block) return {.rights = get<Rights>()};
    if (kind == RowKind::earlier_block) {
      const auto number = get<std::size_t>();
      check(number < blocks_.size());
      return blocks_[number];
    }
    if (kind == RowKind::block_in_table) {
      const Rights rights = get<Rights>() == Rights::unique ? Rights::unique : Rights::frozen;
      const auto bytes = get_bytes(get<std::uint32_t>());
      check(!bytes.empty());
      StorageRef storage = detail::heap_pool()->allocate(bytes.size(), cpu()).unwrap();
      std::memcpy(storage->data(), bytes.data(), bytes.size());
      return blocks_.emplace_back(BlockWithRights{std::move(storage), rights});
    }
    const Value& part = next_part();
    const auto* const whole = detail::nesting::tensor_in(part);
    check(kind == RowKind::block_in_part && whole != nullptr && whole->offset() == 0);
    return blocks_.emplace_back(BlockWithRights{TensorAccess::storage(*whole), rights_in(part)});
  }

  Value::List& parts_;
  std::size_t parts_taken_ = 0;
  std::span<const std::byte> rest_;
  std::vector<BlockWithRights> blocks_;
  Value array_;
};

}  // namespace

Value::List to_table(std::span<Value> items, Timeout timeout) {
  TableWriter writer;
  for (Value& item : items) writer.add(item);
  return std::move(writer).finish(timeout);
}

void from_table(Value::List& parts, detail::FunctionRef<void(Value&)> each) {
  for (TableReader reader(parts); !reader.is_at_end();) each(reader.next_item());
}

}  // namespace baton::python
