#include "common/rpc/tls_setup.h"

#include <grpc/grpc_security.h>

#include <climits>

#include "absl/strings/str_replace.h"
#include "common/rpc/connections.h"
#include "common/rpc/tcp_acceptor.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// Limits partly received messages, since gRPC checks a message's size only once it is complete.
constexpr std::size_t kMaxBytesArriving = 4 * Connections::kMaxBytesToDialer;

// The timeout for connecting and for the handshake. It becomes a gRPC timer, so it must not be
// short: RpcCore::After explains why.
constexpr int kConnectTimeoutMs = 20'000;

// These settings have no channel argument. gRPC reads them once, when any part of the program first
// starts it, so they are set before main.
[[maybe_unused]] const bool kEnvironmentIsSet =
    // gRPC would poll every five seconds in case no other thread polls, but RpcCore always does.
    setenv("GRPC_CLIENT_CHANNEL_BACKUP_POLL_INTERVAL_MS", "0", 1) == 0 &&
    // gRPC's own resolver sets short timers, and misses the hosts that only NIS or LDAP knows.
    setenv("GRPC_DNS_RESOLVER", "native", 1) == 0;

// Anybody who can reach the port can make a handshake fail, and must not fill the log that way.
void LogAllButHandshakes(gpr_log_func_args* entry) {
  const std::string_view file = entry->file;
  if (file.find("/tsi/") != file.npos || file.ends_with("/secure_endpoint.cc")) return;
  if (file.ends_with("/tls_security_connector.cc")) return;  // A dial that we cancelled.
  fmt::print(stderr, "gRPC: {}\n", Printable(entry->message));
}

// Calls `set` with the options that both ends share.
void CommonOptions(const std::function<void(const char*, int)>& set) {
  // The interval is too long for a ping ever to be sent. But gRPC sets TCP_USER_TIMEOUT on its
  // sockets only if keepalive is enabled.
  set(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX - 1);
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, TcpAcceptor::kStallTimeout.count());
}

grpc::ChannelArguments ClientOptions(const grpc::ResourceQuota& quota, int max_bytes) {
  grpc::ChannelArguments options;
  CommonOptions([&](const char* name, int value) { options.SetInt(name, value); });
  // RpcCore::Start sets the next three on the server, and gives the reasons.
  options.SetInt(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
  options.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  options.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  options.SetResourceQuota(quota);
  options.SetMaxReceiveMessageSize(max_bytes);
  options.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  options.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  options.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  options.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  options.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  return options;
}

// Only the C interface can change a server's certificate without a thread that polls files.
class ReloadingCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReloadingCredentials(const Keyring& keyring) : keyring_(keyring) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_BUT_DONT_VERIFY, Fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  // gRPC calls this before each handshake, under a lock.
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* opaque, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReloadingCredentials*>(opaque);
    const auto current = self.keyring_.current();
    if (std::exchange(self.loaded_, current) == current) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const Credential::Tls& tls = current->tls();
    const grpc_ssl_pem_key_cert_pair pair = {tls.key.c_str(), tls.certificate.c_str()};
    *config = grpc_ssl_server_certificate_config_create(tls.authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Keyring& keyring_;
  std::shared_ptr<const Credential> loaded_;
};

class CheckServerPlugin final : public grpc::MetadataCredentialsPlugin {
 public:
  explicit CheckServerPlugin(std::function<absl::Status(std::string)> check)
      : check_(std::move(check)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status GetMetadata(grpc::string_ref, grpc::string_ref, const grpc::AuthContext& peer,
                           std::multimap<std::string, std::string>* headers) override {
    const absl::Status status = check_(CertificateOf(peer));
    if (!status.ok()) headers->emplace(kObjectionHeader, status.message());
    return grpc::Status::OK;
  }

 private:
  std::function<absl::Status(std::string)> check_;
};

std::shared_ptr<grpc::ChannelCredentials> ClientTls(const Credential& credential) {
  using namespace grpc::experimental;
  const Credential::Tls& tls = credential.tls();
  TlsChannelCredentialsOptions options;
  options.set_certificate_provider(std::make_shared<StaticDataCertificateProvider>(
      tls.authorities, std::vector<IdentityKeyCertPair>{{tls.key, tls.certificate}}));
  options.watch_identity_key_cert_pairs();
  options.watch_root_certs();  // Or gRPC loads the system's roots, which take megabytes.
  options.set_verify_server_certs(false);
  options.set_certificate_verifier(std::make_shared<NoOpCertificateVerifier>());
  options.set_check_call_host(false);
  return TlsCredentials(options);
}

}  // namespace

void FilterGrpcLog() { gpr_set_log_function(LogAllButHandshakes); }

void ConfigureServer(grpc::ServerBuilder& builder, grpc::ResourceQuota& quota) {
  CommonOptions([&](const char* name, int value) { builder.AddChannelArgument(name, value); });
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1);
  builder.SetMaxReceiveMessageSize(Connections::kMaxBytesFromDialer);
  builder.SetResourceQuota(quota.Resize(kMaxBytesArriving));
}

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address, const Credential& credential,
                                          const grpc::ResourceQuota& quota, int max_bytes) {
  return grpc::CreateCustomChannel("dns:///" + absl::StrReplaceAll(address, {{"%", "%25"}}),
                                   ClientTls(credential), ClientOptions(quota, max_bytes));
}

std::shared_ptr<grpc::ServerCredentials> ServerTls(const Keyring& keyring) {
  return std::make_shared<ReloadingCredentials>(keyring);
}

std::shared_ptr<grpc::CallCredentials> CheckServerWith(
    std::function<absl::Status(std::string certificate)> check) {
  return grpc::MetadataCredentialsFromPlugin(std::make_unique<CheckServerPlugin>(std::move(check)));
}

std::string CertificateOf(const grpc::AuthContext& peer) {
  const auto presented = peer.FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  return presented.size() == 1 ? std::string(presented[0].data(), presented[0].size()) : "";
}

}  // namespace mapperd
