#include "python/src/tensor_torch_files.hpp"

#include <nanobind/stl/string.h>

#include <atomic>
#include <memory>
#include <stdexcept>

#include "python/src/node.hpp"

namespace baton::python {
namespace {

/// A storage that is kept for a snapshot. The ledger lets go of it under its lock, where the GIL
/// cannot be taken, so it then waits in a list for a thread that has the GIL.
struct KeptStorage {
  static std::atomic<KeptStorage*>& released() {
    static std::atomic<KeptStorage*> first = nullptr;
    return first;
  }

  static int drop_released(void* /*unused*/) {
    std::unique_ptr<KeptStorage> kept(released().exchange(nullptr));
    while (kept) kept.reset(kept->next);
    return 0;
  }

  static void release(KeptStorage* kept) {
    KeptStorage* first = released().load();
    kept->next = first;
    while (!released().compare_exchange_weak(first, kept)) kept->next = first;
    if (first == nullptr && Py_IsInitialized() != 0) Py_AddPendingCall(drop_released, nullptr);
  }

  nb::object storage;
  KeptStorage* next = nullptr;
};

nb::module_ torch_files() { return nb::module_::import_("baton._arrays.torch_files"); }

}  // namespace

std::string name_shared_file(nb::handle object, const StorageRef& snapshot) {
  KeptStorage::drop_released(nullptr);  // The main thread, which makes pending calls, may be busy.
  const nb::object found = torch_files().attr("describe")(object);
  if (found.is_none()) return {};
  if (!snapshot->is_block()) throw std::logic_error("a shared tensor's snapshot is no block");
  auto kept = std::make_unique<KeptStorage>();
  kept->storage = found[0];
  detail::NodeAccess::core(this_node())
      .transport()
      .ledger()
      .keep_until_freed(snapshot, {kept.release(), KeptStorage::release});
  return nb::cast<std::string>(found[1]);
}

nb::object open_shared_file(const ArrayTag& tag, const Layout& snapshot) {
  const nb::object found = torch_files().attr("rebuild")(
      tag.shared_file, tag.form, static_cast<int>(snapshot.dtype()), to_tuple(snapshot.shape()));
  return found.is_none() ? nb::object() : found;
}

}  // namespace baton::python
