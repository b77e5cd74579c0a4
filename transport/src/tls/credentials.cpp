#include "transport/src/tls/credentials.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <openssl/pem.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "baton/detail/fd.hpp"
#include "transport/src/os/ids.hpp"
#include "transport/src/tls/openssl.hpp"

namespace baton::detail::tls {
namespace {

// As in a Kubernetes secret, which can then be mounted as it is.
constexpr const char* kAuthorityFile = "/ca.crt";
constexpr const char* kCertificateFile = "/tls.crt";
constexpr const char* kKeyFile = "/tls.key";

constexpr int kValidDays = 3650;

/// The most that a stranger can make a handshake keep.
constexpr long kMaxChainBytes = 32 << 10;
constexpr std::size_t kReadAheadBytes = 64 << 10;

struct Pem {
  std::string certificate;
  std::string key;
};

std::string text_of(BIO* memory) {
  std::string text(::BIO_ctrl_pending(memory), '\0');
  ::BIO_read(memory, text.data(), static_cast<int>(text.size()));
  return text;
}

/// A certificate that is its own authority, so that there is no second key to guard.
Result<Pem> generate() {
  start_openssl();
  const Owned<EVP_PKEY, ::EVP_PKEY_free> key(::EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Owned<X509, ::X509_free> owner(::X509_new());
  const Owned<BIO, ::BIO_free> certificate_pem(::BIO_new(::BIO_s_mem()));
  const Owned<BIO, ::BIO_free> key_pem(::BIO_new(::BIO_s_mem()));
  X509* certificate = owner.get();
  const auto id = random_id();
  const auto name = fmt::format("Baton cluster {:x}", id);
  const bool made =
      key && owner && certificate_pem && key_pem &&
      ::X509_set_version(certificate, X509_VERSION_3) == 1 &&
      ::ASN1_INTEGER_set_uint64(::X509_get_serialNumber(certificate), id) == 1 &&
      // From yesterday, for hosts whose clocks are behind.
      ::X509_time_adj_ex(::X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
      ::X509_time_adj_ex(::X509_getm_notAfter(certificate), kValidDays, 0, nullptr) != nullptr &&
      ::X509_NAME_add_entry_by_txt(::X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                   reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                   0) == 1 &&
      ::X509_set_issuer_name(certificate, ::X509_get_subject_name(certificate)) == 1 &&
      ::X509_set_pubkey(certificate, key.get()) == 1 &&
      ::X509_sign(certificate, key.get(), ::EVP_sha256()) > 0 &&
      ::PEM_write_bio_X509(certificate_pem.get(), certificate) == 1 &&
      ::PEM_write_bio_PrivateKey(key_pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) ==
          1;
  if (!made) return Error(ErrorKind::system, "cannot make a certificate: " + take_openssl_error());
  return Pem{text_of(certificate_pem.get()), text_of(key_pem.get())};
}

/// Adds `path` to `made` as soon as the file exists.
Result<void> write_new_file(const std::string& path, std::string_view text,
                            std::vector<std::string>& made) {
  bool exists = false;
  const auto file = Fd::open("create " + detail::in_quotes(path), [&] {
    const int fd = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    exists = fd < 0 && errno == EEXIST;
    return fd;
  });
  if (exists) {
    return Error(ErrorKind::invalid_argument,
                 fmt::format("{} exists, and a cluster may depend on it: choose another folder, or "
                             "remove the old credentials",
                             detail::in_quotes(path)));
  }
  if (file.is_err()) return file.error();
  made.push_back(path);
  while (!text.empty()) {
    const auto count = ::write(file->get(), text.begin(), text.size());
    if (count < 0) break;
    text.remove_prefix(count);
  }
  if (text.empty() && ::fsync(file->get()) == 0) return {};
  const int code = errno;
  return system_error("write " + detail::in_quotes(path), code);
}

Result<void> check_folder_name(const std::string& folder) {
  if (!folder.empty() && folder.find('\0') == std::string::npos) return {};
  return Error(ErrorKind::invalid_argument,
               fmt::format("{} cannot be the name of a folder", detail::in_quotes(folder)));
}

Result<void> check_files(const std::string& folder) {
  BATON_TRY(check_folder_name(folder));
  for (const char* file : {kAuthorityFile, kCertificateFile, kKeyFile}) {
    const auto path = folder + file;
    if (::faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) == 0) continue;
    const int code = errno;
    auto error = system_error("read " + detail::in_quotes(path), code);
    if (code != ENOENT) return error;
    return Error(ErrorKind::invalid_argument,
                 error.message() + ": copy the folder that `baton credentials` made to every host");
  }
  struct stat key{};
  const auto path = folder + kKeyFile;
  if (::stat(path.c_str(), &key) != 0 || (key.st_mode & (S_IROTH | S_IWOTH)) == 0) return {};
  return Error(
      ErrorKind::invalid_argument,
      fmt::format("every user can use the key {}: give it mode 600", detail::in_quotes(path)));
}

void configure(SSL_CTX* context) {
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  ::SSL_CTX_set_ciphersuites(
      context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
  ::SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_max_cert_list(context, kMaxChainBytes);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  ::SSL_CTX_set_num_tickets(context, 0);
  // The records above say whether a stream is complete.
  ::SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_CTX_set_read_ahead(context, 1);
  ::SSL_CTX_set_default_read_buffer_len(context, kReadAheadBytes);
  // Otherwise a key with a passphrase would have OpenSSL ask on the terminal.
  ::SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
}

}  // namespace

Result<void> Credentials::make(const std::string& folder) {
  BATON_TRY(check_folder_name(folder));
  const auto pem = BATON_TRY(generate());
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    const int code = errno;
    return system_error("create the folder " + detail::in_quotes(folder), code);
  }
  std::vector<std::string> made;
  auto written = write_new_file(folder + kAuthorityFile, pem.certificate, made);
  if (written.is_ok()) written = write_new_file(folder + kCertificateFile, pem.certificate, made);
  if (written.is_ok()) written = write_new_file(folder + kKeyFile, pem.key, made);
  if (written.is_err()) {
    for (const auto& path : made) ::unlink(path.c_str());
  }
  return written;
}

Result<Credentials> Credentials::load(const std::string& folder) {
  BATON_TRY(check_files(folder));
  start_openssl();
  std::shared_ptr<SSL_CTX> owner(::SSL_CTX_new(::TLS_method()), ::SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr) {
    return Error(ErrorKind::system, "cannot set up TLS: " + take_openssl_error());
  }
  configure(context);

  const auto unusable = [&](const char* file) {
    return Error(
        ErrorKind::invalid_argument,
        fmt::format("cannot use {}: {}", detail::in_quotes(folder + file), take_openssl_error()));
  };
  if (::SSL_CTX_load_verify_file(context, (folder + kAuthorityFile).c_str()) != 1) {
    return unusable(kAuthorityFile);
  }
  if (::SSL_CTX_use_certificate_chain_file(context, (folder + kCertificateFile).c_str()) != 1) {
    return unusable(kCertificateFile);
  }
  if (::SSL_CTX_use_PrivateKey_file(context, (folder + kKeyFile).c_str(), SSL_FILETYPE_PEM) != 1 ||
      ::SSL_CTX_check_private_key(context) != 1) {
    return unusable(kKeyFile);
  }
  return Credentials(std::move(owner));
}

}  // namespace baton::detail::tls
