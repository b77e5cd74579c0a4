#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "actors/src/binding/binding.hpp"
#include "baton/detail/fork.hpp"
#include "python/src/multiprocessing/futex.hpp"
#include "python/src/multiprocessing/ticket_server.hpp"
#include "python/src/tensor_holding.hpp"

// What the objects of baton.multiprocessing are made of. All of it needs the GIL.

namespace baton::python::mp {

/// Something that a child process has to be lent before its own copy keeps it alive.
class Inheritable {
 public:
  /// Every one that exists.
  static nanobind::list all();

  Inheritable();
  Inheritable(const Inheritable&) = delete;
  Inheritable& operator=(const Inheritable&) = delete;
  virtual ~Inheritable();

  /// None if this process has no hold on it to pass on.
  [[nodiscard]] virtual Value lend() const = 0;
  virtual void adopt(Value loan) = 0;
};

/// Shared bytes. A forked child holds them as it does a shared array.
class Region final : public Inheritable {
 public:
  /// Empty until it adopts a loan.
  Region() = default;
  /// That many zeros.
  explicit Region(std::uint64_t size);

  [[nodiscard]] Value lend() const override;
  void adopt(Value loan) override;

  /// The address never changes, so after a fork it is the inherited mapping's.
  [[nodiscard]] std::span<std::byte> bytes() const;
  /// Its first bytes.
  [[nodiscard]] Futex& futex() const;

 private:
  StorageRef holding_;
};

/// A queue, to which this process connects when it first uses it.
class QueueEnd final : public Inheritable {
 public:
  /// A new queue. A `capacity` of zero is no limit.
  explicit QueueEnd(std::uint64_t capacity);
  explicit QueueEnd(Ticket broker) : ticket_(std::move(broker)) {}

  [[nodiscard]] Value lend() const override;
  void adopt(Value loan) override;

  [[nodiscard]] const Ticket& ticket() const noexcept { return ticket_; }
  /// What keeps the queue, for a fork to give. Empty if this process has only the ticket.
  [[nodiscard]] std::vector<detail::StrongRefPtr> strong_refs() const;
  /// Its calls let go of the GIL to wait, and throw what a signal handler raises.
  std::shared_ptr<detail::work_queue::Client> client();
  void close_cleanly();

 private:
  [[nodiscard]] bool has_broker() const noexcept { return broker_ && !generation_.inherited(); }

  std::optional<AnyRef> broker_;
  Ticket ticket_;
  std::shared_ptr<detail::work_queue::Client> client_;
  detail::Generation generation_;
};

/// Throws `error`, which is from a queue, in the words of baton.multiprocessing.
[[noreturn]] void throw_queue_error(const Error& error);

template <class T>
T unwrap_queue_result(Result<T> result) {
  if (result.is_err()) throw_queue_error(result.error());
  return std::move(result).unwrap();
}

}  // namespace baton::python::mp
