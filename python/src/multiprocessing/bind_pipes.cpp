// What a pipe's messages are. Any that begins with neither mark below is the program's own bytes,
// or a pickle.

#include <cstring>

#include "python/src/bindings.hpp"
#include "python/src/multiprocessing/pipe_stream.hpp"
#include "python/src/multiprocessing/plain_data.hpp"
#include "python/src/payload.hpp"

namespace baton::python::mp {
namespace {

using namespace std::string_view_literals;

// No pickle begins with these, nor any bytes by chance.
/// Then a payload that has no tensors or refs: the list of an object's parts.
constexpr auto kPayloadMark = "\0baton\x9c\xe1\x07\xb2\x5d\xf4\x83\x6a\xc8\x20"sv;
/// Then what names an object in the pipe's queue.
constexpr auto kNoticeMark = "\0baton\x9c\xe1\x07\xb2\x5d\xf4\x83\x6a\xc8\x1f"sv;
static_assert(kPayloadMark.size() % detail::kWordBytes == 0);

/// No message with a mark is longer.
constexpr std::size_t kMostMarkedBytes = 64 << 10;

/// False, and nothing is sent, if it needs more than bytes after all, as for a shared array.
bool send_as_payload(PipeStream& stream, int descriptor, nb::handle object) {
  const auto payload = encode(object, {.share_torch = true});
  detail::OutTable written;
  detail::Codec<Encoded>::write(detail::Writer(written), payload.value);
  if (written.error || !written.storages.empty() || !written.references.empty() ||
      kPayloadMark.size() + written.payload.size() > kMostMarkedBytes) {
    return false;
  }
  stream.write(descriptor, std::as_bytes(std::span(kPayloadMark)), written.payload.bytes());
  return true;
}

/// None once it has sent `parts`. Otherwise whether they are plain data, which a queue can take.
nb::object try_send(PipeStream& stream, int descriptor, nb::handle parts) {
  const auto plainness = plainness_of(parts);
  if (plainness == Plainness::plain && send_as_payload(stream, descriptor, parts)) {
    return nb::none();
  }
  return nb::bool_(plainness != Plainness::other);
}

void send_bytes(PipeStream& stream, int descriptor, nb::handle bytes) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(bytes.ptr(), &buffer, PyBUF_SIMPLE) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> held(&buffer, PyBuffer_Release);
  stream.write(descriptor, {},
               {static_cast<const std::byte*>(buffer.buf), static_cast<std::size_t>(buffer.len)});
}

nb::object open_payload(std::string_view bytes) {
  if (bytes.size() < sizeof(detail::Cell) || bytes.size() % detail::kWordBytes != 0) {
    throw Error(ErrorKind::malformed, "the pipe's message is damaged");
  }
  detail::ByteBuffer aligned;
  std::memcpy(aligned.extend(bytes.size()), bytes.data(), bytes.size());
  detail::InTable table;
  return decode(detail::Reader(aligned.bytes(), table));
}

/// Bytes, or the parts that were sent as a payload, or what `find` gives for a notice. None if it
/// is too long to be one of the last two, and longer than `most`.
nb::object receive(PipeStream& stream, int descriptor, std::size_t most, nb::handle find) {
  const auto open = [&](const nb::bytes& message) -> nb::object {
    const std::string_view bytes(message.c_str(), message.size());
    if (bytes.starts_with(kNoticeMark)) return call(find, message);
    if (!bytes.starts_with(kPayloadMark)) return message;
    return open_payload(bytes.substr(kPayloadMark.size()));
  };
  return stream.read(descriptor, std::max(most, kMostMarkedBytes), open);
}

}  // namespace

void bind_pipes(nb::module_& module) {
  nb::class_<PipeStream> stream(module, "PipeStream");
  stream.attr("SIZE") = sizeof(PipeStream::Shared);
  stream.attr("NOTICE_MARK") = nb::bytes(kNoticeMark.data(), kNoticeMark.size());
  stream.def(nb::init<const Region&>(), nb::keep_alive<1, 2>())
      .def("try_send", try_send)
      .def("send_bytes", send_bytes)
      .def("receive", receive)
      .def("has_reader", &PipeStream::has_reader);
}

}  // namespace baton::python::mp
