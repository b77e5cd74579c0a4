// Rank 0's text is in the file PATH, and rank k's in PATH.k. Each is replaced by a rename, which
// needs no lock and works on NFS.

#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <optional>

#include "baton/detail/text.hpp"
#include "patterns/src/collectives/nonce.hpp"
#include "patterns/src/collectives/store.hpp"

namespace baton::detail::collectives {
namespace {

/// Begins every file, so that none of anyone else's is ever replaced.
constexpr std::string_view kFileHeading = "baton meeting\n";

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Empty if there is no such file, or it has nothing in it.
Result<std::optional<std::string>> read_meeting_file(const std::string& path) {
  const auto not_ours = [&] {
    return Error(ErrorKind::invalid_argument,
                 in_quotes(path) + " is no meeting's file, and is left alone: choose another path");
  };
  struct stat status{};
  if (::lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) return not_ours();
  const OpenFile file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file && (errno == ENOENT || errno == ESTALE)) return std::optional<std::string>();
  if (!file) return system_error("read " + in_quotes(path), errno);
  std::string text;
  std::array<char, 4096> bytes{};
  while (text.size() < TcpConnection::kMaxText) {
    const auto count = std::fread(bytes.data(), 1, bytes.size(), file.get());
    text.append(bytes.data(), count);
    if (count < bytes.size()) break;
  }
  if (text.empty()) return std::optional<std::string>();
  if (!text.starts_with(kFileHeading)) return not_ours();
  return std::optional(text.substr(kFileHeading.size()));
}

class FileStore final : public Store {
 public:
  FileStore(std::string path, Place place) : path_(std::move(path)), place_(place) {}
  FileStore(const FileStore&) = delete;
  FileStore& operator=(const FileStore&) = delete;

  ~FileStore() override {
    if (has_shown_) static_cast<void>(std::remove(path_of(place_.rank).c_str()));
  }

  Result<void> show(const std::string& text) override {
    const auto path = path_of(place_.rank);
    if (!has_shown_) BATON_TRY(read_meeting_file(path));
    const auto draft = path + "." + make_nonce();
    OpenFile file(std::fopen(draft.c_str(), "wxe"), std::fclose);
    const auto whole = std::string(kFileHeading) + text;
    if (!file || std::fwrite(whole.data(), whole.size(), 1, file.get()) != 1 ||
        std::fclose(file.release()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) {
      const int code = errno;
      static_cast<void>(std::remove(draft.c_str()));
      return system_error("write " + in_quotes(path), code);
    }
    has_shown_ = true;
    return {};
  }

  Result<std::vector<std::string>> look() override {
    std::vector<std::string> texts;
    for (const int rank : place_.rank == 0 ? place_.others() : std::vector{0}) {
      if (auto text = BATON_TRY(read_meeting_file(path_of(rank)))) texts.push_back(*text);
    }
    return texts;
  }

 private:
  [[nodiscard]] std::string path_of(int rank) const {
    return rank == 0 ? path_ : fmt::format("{}.{}", path_, rank);
  }

  std::string path_;
  Place place_;
  bool has_shown_ = false;
};

}  // namespace

std::unique_ptr<Store> open_file_store(std::string path, Place place) {
  return std::make_unique<FileStore>(std::move(path), place);
}

}  // namespace baton::detail::collectives
