#include "common/rpc/tls_setup.h"

#include <grpc/grpc_security.h>
#include <grpcpp/grpcpp.h>

#include <climits>

#include "absl/strings/str_replace.h"
#include "common/rpc/connections.h"
#include "common/rpc/tcp_acceptor.h"
#include "core/fabric/fabric.h"
#include "core/util/printable.h"
#include "fmt/core.h"

namespace mapperd {
namespace {

// gRPC holds a message against its limit only once all of it has come.
constexpr std::size_t kMostBytesArriving = 4 * Connections::kMaxBytesToDialer;

// gRPC keeps its timers in up to 32 shards, which wake together once a second. A timer of less than
// three seconds puts its shard out of step for good, so the links let gRPC set none.
constexpr int kConnectMilliseconds = 20'000;

// These have no option, and are read once, by whichever part of the program starts gRPC.
[[maybe_unused]] const bool kEnvironmentIsSet =
    // It would poll every five seconds in case no thread does, and ours always does.
    setenv("GRPC_CLIENT_CHANNEL_BACKUP_POLL_INTERVAL_MS", "0", 1) == 0 &&
    // Its own resolver sets short timers, and misses the hosts that only NIS or LDAP knows.
    setenv("GRPC_DNS_RESOLVER", "native", 1) == 0;

// Anybody who can reach the port can make a handshake fail, and must not fill the log that way.
void LogAllButHandshakes(gpr_log_func_args* entry) {
  const std::string_view file = entry->file;
  if (file.find("/tsi/") != file.npos || file.ends_with("/secure_endpoint.cc")) return;
  if (file.ends_with("/tls_security_connector.cc")) return;  // A dial that we gave up.
  fmt::print(stderr, "gRPC: {}\n", Printable(entry->message));
}

// Calls `set` with the options that both ends share.
void CommonOptions(const std::function<void(const char*, int)>& set) {
  set(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
  set(GRPC_ARG_HTTP2_BDP_PROBE, 0);  // Its pings follow each message, and wake both ends.
  set(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // As good as no pings, but only with some does gRPC give its sockets a TCP_USER_TIMEOUT.
  set(GRPC_ARG_KEEPALIVE_TIME_MS, INT_MAX - 1);
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, Gate::kLongestStall.count());
}

grpc::ChannelArguments DialerOptions(const grpc::ResourceQuota& quota, int most_bytes) {
  grpc::ChannelArguments options;
  CommonOptions([&](const char* name, int value) { options.SetInt(name, value); });
  options.SetResourceQuota(quota);
  options.SetMaxReceiveMessageSize(most_bytes);
  options.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  options.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  options.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kConnectMilliseconds);
  options.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  options.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  return options;
}

// Only the C interface can change a server's certificate without a thread that polls files.
class ListenerCredentials final : public grpc::ServerCredentials {
 public:
  explicit ListenerCredentials(const Keyring& keyring) : keyring_(keyring) {}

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
    auto& self = *static_cast<ListenerCredentials*>(opaque);
    const auto current = self.keyring_.current();
    if (std::exchange(self.shown_, current) == current) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const Credential::Tls& tls = current->tls();
    const grpc_ssl_pem_key_cert_pair pair = {tls.key.c_str(), tls.certificate.c_str()};
    *config = grpc_ssl_server_certificate_config_create(tls.authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Keyring& keyring_;
  std::shared_ptr<const Credential> shown_;
};

class Judge final : public grpc::MetadataCredentialsPlugin {
 public:
  explicit Judge(std::function<absl::Status(std::string)> judge) : judge_(std::move(judge)) {}

  bool IsBlocking() const override { return false; }

  grpc::Status GetMetadata(grpc::string_ref, grpc::string_ref, const grpc::AuthContext& peer,
                           std::multimap<std::string, std::string>* headers) override {
    const absl::Status verdict = judge_(CertificateOf(peer));
    if (!verdict.ok()) headers->emplace(kObjectionHeader, verdict.message());
    return grpc::Status::OK;
  }

 private:
  std::function<absl::Status(std::string)> judge_;
};

std::shared_ptr<grpc::ChannelCredentials> DialerTls(const Credential& credential) {
  using namespace grpc::experimental;
  const Credential::Tls& tls = credential.tls();
  TlsChannelCredentialsOptions options;
  options.set_certificate_provider(std::make_shared<StaticDataCertificateProvider>(
      tls.authorities, std::vector<IdentityKeyCertPair>{{tls.key, tls.certificate}}));
  options.watch_identity_key_cert_pairs();
  options.watch_root_certs();  // Or gRPC would load the system's, at a cost of megabytes.
  options.set_verify_server_certs(false);
  options.set_certificate_verifier(std::make_shared<NoOpCertificateVerifier>());
  options.set_check_call_host(false);
  return TlsCredentials(options);
}

}  // namespace

void SetUpGrpcOnce() {
  [[maybe_unused]] static const bool done = [] {
    grpc_init();  // Never undone: gRPC's shutdown can sit out a poll of ten seconds.
    gpr_set_log_function(LogAllButHandshakes);
    return true;
  }();
}

void ConfigureListener(grpc::ServerBuilder& builder, grpc::ResourceQuota& quota) {
  CommonOptions([&](const char* name, int value) { builder.AddChannelArgument(name, value); });
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1);
  builder.SetMaxReceiveMessageSize(Connections::kMaxBytesFromDialer);
  builder.SetResourceQuota(quota.Resize(kMostBytesArriving));
}

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address, const Credential& credential,
                                          const grpc::ResourceQuota& quota, int most_bytes) {
  return grpc::CreateCustomChannel("dns:///" + absl::StrReplaceAll(address, {{"%", "%25"}}),
                                   DialerTls(credential), DialerOptions(quota, most_bytes));
}

std::shared_ptr<grpc::ServerCredentials> ListenerTls(const Keyring& keyring) {
  return std::make_shared<ListenerCredentials>(keyring);
}

std::shared_ptr<grpc::CallCredentials> JudgeListener(
    std::function<absl::Status(std::string certificate)> judge) {
  return grpc::MetadataCredentialsFromPlugin(std::make_unique<Judge>(std::move(judge)));
}

std::string CertificateOf(const grpc::AuthContext& peer) {
  const auto shown = peer.FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME);
  return shown.size() == 1 ? std::string(shown[0].data(), shown[0].size()) : "";
}

}  // namespace mapperd
