#include "tests/gpu_simulator/shared_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <utility>

namespace baton::simulator {
namespace {

constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

std::uint64_t random_number() {
  std::uint64_t number = 0;
  if (::getrandom(&number, sizeof number, 0) != sizeof number) trap("getrandom failed");
  return number;
}

std::uint64_t this_process() {
  static const std::uint64_t kNumber = random_number();
  return kNumber;
}

struct flock range(short type, std::uint64_t start, std::uint64_t length) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(start),
          .l_len = static_cast<off_t>(length)};
}

// A charge is a lock on an open file description. That lasts exactly as long as a descriptor, a
// mapping or a message in flight refers to it, and /proc/locks lists it. Where it starts tells the
// machine and the device, and its length is the size.
std::uint64_t charge_start(int device) {
  return (1ULL << 62) | ((settings().machine >> 12) << 8) | static_cast<std::uint64_t>(device);
}

/// Sizes by inode.
std::map<std::uint64_t, std::uint64_t> list_charges(int device) {
  std::string buffer(std::size_t{64} << 10, '\0');  // Only one read is a consistent view.
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> locks(std::fopen("/proc/locks", "re"),
                                                              std::fclose);
  std::map<std::uint64_t, std::uint64_t> charges;
  if (!locks && errno != EMFILE) trap("/proc/locks cannot be read");
  if (locks) std::setvbuf(locks.get(), buffer.data(), _IOFBF, buffer.size());
  for (std::array<char, 256> line{};
       locks && std::fgets(line.data(), line.size(), locks.get()) != nullptr;) {
    std::uint64_t inode = 0;
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    const int fields =
        std::sscanf(line.data(), "%*d: OFDLCK %*s %*s %*d %*x:%*x:%" SCNu64 " %" SCNu64 " %" SCNu64,
                    &inode, &first, &last);
    if (fields == 3 && first == charge_start(device)) charges[inode] = last - first + 1;
  }
  return charges;
}

}  // namespace

std::shared_ptr<SharedFile> SharedFile::create(Kind kind, int device, std::uint64_t size) {
  const int descriptor = ::memfd_create("simulated-gpu", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  auto file = std::make_shared<SharedFile>(descriptor);
  const Header header{kind, device, size, random_number(), this_process(), ::getpid(), descriptor};
  const bool made = ::ftruncate(descriptor, static_cast<off_t>(kHeaderBytes + size)) == 0 &&
                    ::pwrite(descriptor, &header, sizeof header, 0) == sizeof header &&
                    ::fcntl(descriptor, F_ADD_SEALS, kSeals) == 0 && file->map(kind, descriptor);
  return made ? file : nullptr;
}

std::shared_ptr<SharedFile> SharedFile::from_descriptor(Kind kind, int descriptor) {
  auto file = std::make_shared<SharedFile>(-1);
  return file->map(kind, descriptor) ? file : nullptr;
}

std::shared_ptr<SharedFile> SharedFile::from_handle(Kind kind, const cu::IpcHandle& handle) {
  if (!is_handle(kind, handle)) return nullptr;
  const Header wanted = header_in(handle);
  const auto path =
      "/proc/" + std::to_string(wanted.id) + "/fd/" + std::to_string(wanted.descriptor);
  // By now the number may stand for something that should not be opened.
  std::array<char, 64> name{};
  if (::readlink(path.c_str(), name.data(), name.size() - 1) < 0 ||
      !std::string_view(name.data()).starts_with("/memfd:simulated-gpu")) {
    return nullptr;
  }
  auto file = std::make_shared<SharedFile>(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  return file->map(kind, file->descriptor_) && file->handle() == handle ? file : nullptr;
}

bool SharedFile::map(Kind kind, int descriptor) {
  if (::fcntl(descriptor, F_GET_SEALS) < kSeals ||
      ::pread(descriptor, &header_, sizeof header_, 0) != sizeof header_ || header_.kind != kind) {
    return false;
  }
  void* mapping =
      ::mmap(nullptr, kHeaderBytes + size(), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (mapping != MAP_FAILED) mapping_ = static_cast<std::byte*>(mapping);
  return mapping_ != nullptr;
}

SharedFile::~SharedFile() {
  if (mapping_ != nullptr) ::munmap(mapping_, kHeaderBytes + size());
  if (descriptor_ >= 0) ::close(descriptor_);
}

cu::IpcHandle SharedFile::handle() const {
  cu::IpcHandle handle{};
  std::memcpy(handle.data(), &header_, sizeof header_);
  return handle;
}

SharedFile::Header SharedFile::header_in(const cu::IpcHandle& handle) {
  Header header;
  std::memcpy(static_cast<void*>(&header), handle.data(), sizeof header);
  return header;
}

bool SharedFile::is_own(const cu::IpcHandle& handle) {
  return header_in(handle).process == this_process();
}

bool SharedFile::is_handle(Kind kind, const cu::IpcHandle& handle) {
  return header_in(handle).kind == kind;
}

void SharedFile::take(std::uint32_t role) const {
  auto lock = range(F_RDLCK, role, 1);
  if (::fcntl(descriptor_, F_SETLK, &lock) != 0) trap("a file cannot be locked");
}

bool SharedFile::has_another(std::uint32_t role) const {
  auto lock = range(F_WRLCK, role, 1);
  return ::fcntl(descriptor_, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void SharedFile::charge() const {
  auto lock = range(F_RDLCK, charge_start(device()), size());
  if (::fcntl(descriptor_, F_OFD_SETLK, &lock) != 0) trap("a file cannot be locked");
}

std::uint64_t charged_bytes(int device) {
  // A listing skips lines when other locks go meanwhile, but invents none.
  constexpr int kListings = 4;
  std::map<std::uint64_t, std::uint64_t> charges;
  for (int listing = 0; listing < kListings; ++listing) charges.merge(list_charges(device));
  std::uint64_t bytes = 0;
  for (const auto& [inode, size] : charges) bytes += size;
  return bytes;
}

}  // namespace baton::simulator
