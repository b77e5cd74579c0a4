#pragma once

#include <baton/message.hpp>

namespace baton::test {

/// Fails to leave its process as a handle does that was closed while its message waited.
struct ClosedHandle {};

}  // namespace baton::test

template <>
struct baton::detail::Codec<baton::test::ClosedHandle> {
  static constexpr bool kUnique = false;

  static std::string name() { return "ClosedHandle"; }
  static void write(const Writer& writer, test::ClosedHandle /*handle*/) {
    writer.fail({ErrorKind::closed, "the handle has been closed"});
  }
  static Result<test::ClosedHandle> read(const Reader& /*reader*/) { return test::ClosedHandle{}; }
};
