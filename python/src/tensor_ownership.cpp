#include "python/src/tensor_ownership.hpp"

#include <fmt/core.h>
#include <nanobind/stl/optional.h>
#include <structmember.h>

#include <utility>

#include "python/src/imports.hpp"
#include "python/src/named_references.hpp"
#include "python/src/tensor_numpy.hpp"
#include "python/src/tensor_torch.hpp"
#include "python/src/tensor_torch_names.hpp"

namespace baton::python {
namespace {

struct Ownership {
  nb::module_ module = nb::module_::import_("baton._arrays.ownership");
  nb::object is_one_array = module.attr("is_one_array");
  nb::object moved = module.attr("Moved");
  nb::object slot = moved.attr("_array");
  Py_ssize_t offset = reinterpret_cast<PyMemberDescrObject*>(slot.ptr())->d_member->offset;
};

/// The slot `_array` of a `Moved`. It holds `None` once the array has gone.
PyObject*& array_in(nb::handle moved) {
  auto* const bytes = reinterpret_cast<std::byte*>(moved.ptr());
  return *reinterpret_cast<PyObject**>(bytes + imported<Ownership>().offset);
}

[[noreturn]] void throw_given_away() {
  throw Error(ErrorKind::invalid_argument, "the array has already been given away with baton.move");
}

/// One NumPy array or PyTorch tensor over one allocation, to which this holds no reference.
class OneArray {
 public:
  /// Empty for any other object. Throws if the array has been given away.
  static std::optional<OneArray> of(nb::handle object) {
    if (is_ndarray(object)) return OneArray(object, {});
    const bool is_one = is_torch(object) && !object.type().is(torch().storage)
                            ? is_strided(object)
                            : imported<Ownership>().is_one_array(object).is(Py_True);
    if (!is_one) return std::nullopt;
    return OneArray(object, is_any_ndarray(object) ? nb::object() : torch().storage_of(object));
  }

  [[nodiscard]] bool is_tensor() const noexcept { return storage_.is_valid(); }
  /// Null unless Baton made the array.
  [[nodiscard]] Holding* holding() const noexcept { return holding_; }
  [[nodiscard]] bool has(Rights rights) const noexcept {
    return holding_ != nullptr && holding_->rights() == rights;
  }

  /// Whether no other view of its memory lives.
  [[nodiscard]] bool is_alone() const {
    if (has(Rights::unique) && !holding_->is_sole()) return false;
    if (is_tensor()) return torch().has_other_view(object_, storage_).is(Py_False);
    return !shares_its_base(object_);
  }

  /// Whether another library may point to its elements: for a tensor, by DLPack, autograd or a name
  /// for its storage. The arguments are as for `is_only_named`.
  [[nodiscard]] bool may_have_alias(nb::handle holder, int known) const {
    if (!is_tensor()) return !is_only_named(object_, holder, known);
    return torch().use_count.number(object_) > 1 ||
           Py_REFCNT(storage_.ptr()) > torch().unnamed_storage;
  }

  void check_can_move() const {
    if (has(Rights::frozen)) return;
    if (has(Rights::shared) ||
        (is_tensor() && holding_ == nullptr && torch().stays_shared(storage_).is(Py_True))) {
      throw Error(ErrorKind::invalid_argument,
                  "a shared array cannot be given away: send it as it is");
    }
    if (!is_alone()) {
      throw Error(ErrorKind::invalid_argument,
                  "the array cannot be given away while another view of its memory lives: delete "
                  "the others, or send it without baton.move");
    }
  }

 private:
  OneArray(nb::handle object, nb::object storage)
      : object_(object),
        storage_(std::move(storage)),
        holding_(storage_ ? holding_under_storage(storage_) : holding_under_ndarray(object)) {
    if (holding_ != nullptr && holding_->is_moved) throw_given_away();
  }

  nb::handle object_;
  nb::object storage_;  // A tensor's. It keeps the holding while PyTorch lets other threads run.
  Holding* holding_;
};

OneArray checked_for_move(nb::handle object) {
  auto array = OneArray::of(object);
  if (!array) {
    const nb::str type(object.type().attr("__qualname__"));
    throw Error(ErrorKind::type_mismatch,
                fmt::format("baton.move takes one NumPy array or dense PyTorch tensor, not a {}: "
                            "move each array that it holds",
                            type.c_str()));
  }
  array->check_can_move();
  return *std::move(array);
}

nb::object mark_to_move(nb::handle array) {
  checked_for_move(array);
  auto* const type = reinterpret_cast<PyTypeObject*>(imported<Ownership>().moved.ptr());
  auto moved = nb::steal(type->tp_alloc(type, 0));
  if (!moved.is_valid()) throw nb::python_error();
  array_in(moved) = array.inc_ref().ptr();
  return moved;
}

/// The only item of `holder`, if it is a unique array that nothing else can reach.
std::optional<OneArray> out_of_reach(const nb::list& holder, int known) {
  if (holder.size() != 1) throw nb::value_error("expected a list of one object");
  auto array = OneArray::of(PyList_GET_ITEM(holder.ptr(), 0));
  const bool is_safe = array && array->has(Rights::unique) && array->is_alone() &&
                       !array->may_have_alias(holder, known);
  return is_safe ? std::move(array) : std::nullopt;
}

bool freeze_in_place(const nb::list& holder, int known) {
  const auto array = out_of_reach(holder, known);
  if (!array) return false;
  const nb::handle object = PyList_GET_ITEM(holder.ptr(), 0);
  StorageRef frozen = array->holding()->freeze();
  if (frozen.get() == array->holding()) {
    if (!array->is_tensor()) lock_ndarray(object);
  } else if (array->is_tensor()) {
    torch().relocate(object, View::whole(std::move(frozen)));
  } else {
    relocate_ndarray(object, std::move(frozen));
  }
  return true;
}

std::optional<View> whole_of(Holding* holding) {
  if (holding == nullptr) return std::nullopt;
  return View::whole(StorageRef(*holding));
}

}  // namespace

bool is_moved(nb::handle object) { return object.type().is(imported<Ownership>().moved); }

Claim::Claim(nb::handle moved) : moved_(nb::borrow(moved)) {
  if (!is_moved(moved)) throw nb::type_error("expected what baton.move gives");
  if (!array() || array().is_none()) throw_given_away();
  const auto kept = nb::borrow(array());  // Another thread may send it while PyTorch is called.
  const OneArray checked = checked_for_move(kept);
  if (!checked.has(Rights::unique) || checked.may_have_alias(moved, 1)) return;
  Holding& held = *checked.holding();
  use_.emplace(StorageRef(held));
  if (!checked.is_tensor() && held.size() <= Holding::kSmallBytes && held.writes_to_block()) {
    values_ = Holding::on_heap({held.data(), held.size()}, Rights::unique);
  }
}

nb::handle Claim::array() const { return array_in(moved_); }

void Claim::commit() {
  const auto use = std::exchange(use_, {});
  StorageRef values = std::move(values_);
  const auto array = nb::steal(std::exchange(array_in(moved_), nb::none().release().ptr()));
  Holding* const held = use ? &use->held() : nullptr;
  if (held != nullptr) held->is_moved = true;
  if (!array.is_valid() || array.is_none()) return;
  if (!is_any_ndarray(array)) {
    torch().vacate(array);
  } else if (held == nullptr || !held->writes_to_block() || holding_under_ndarray(array) != held) {
    lock_ndarray(array);
  } else if (values) {
    Holding::from(values).is_moved = true;
    relocate_ndarray(array, std::move(values));
  } else {
    vacate_ndarray(array);
  }
}

void bind_ownership(nb::module_& module) {
  const auto or_none = nb::arg().none();
  nb::class_<Claim>(module, "Claim").def(nb::init<nb::handle>());
  module.def("move", mark_to_move, or_none);
  module.def("freeze_in_place", freeze_in_place);
  module.def("is_out_of_reach", [](const nb::list& holder, int known) {
    return out_of_reach(holder, known).has_value();
  });
  module.def(
      "is_unique",
      [](nb::handle object) {
        const auto array = OneArray::of(object);
        return array && array->has(Rights::unique);
      },
      or_none);
  module.def("block_of", [](nb::handle array) {
    return whole_of(is_any_ndarray(array) ? holding_under_ndarray(array) : nullptr);
  });
  module.def("swap_ndarrays", swap_ndarrays);
}

}  // namespace baton::python
