#include "libmapclient/module/call.h"

#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc_security.h>
#include <sys/un.h>

#include <array>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "common/base/address.h"

namespace mapclient {
namespace {

using Buffer = Owned<grpc_byte_buffer, grpc_byte_buffer_destroy>;

// As between daemons, TLS proves only that the daemon holds the key of the certificate that it
// presents. IsOfOurCluster() then checks the certificate itself.
grpc_channel_credentials* TlsOf(const mapperd::Credential::Tls& tls) {
  grpc_tls_identity_pairs* ours = grpc_tls_identity_pairs_create();
  grpc_tls_identity_pairs_add_pair(ours, tls.key.c_str(), tls.certificate.c_str());
  const Owned<grpc_tls_certificate_provider, grpc_tls_certificate_provider_release> provider(
      grpc_tls_certificate_provider_static_data_create(tls.authorities.c_str(), ours));
  const Owned<grpc_tls_certificate_verifier, grpc_tls_certificate_verifier_release> verifier(
      grpc_tls_certificate_verifier_no_op_create());
  grpc_tls_credentials_options* options = grpc_tls_credentials_options_create();
  grpc_tls_credentials_options_set_certificate_provider(options, provider.get());
  grpc_tls_credentials_options_watch_identity_key_cert_pairs(options);
  grpc_tls_credentials_options_watch_root_certs(options);  // Or gRPC loads the system's.
  grpc_tls_credentials_options_set_verify_server_cert(options, 0);
  grpc_tls_credentials_options_set_certificate_verifier(options, verifier.get());
  grpc_tls_credentials_options_set_check_call_host(options, 0);
  return grpc_tls_credentials_create(options);
}

grpc_channel* NewChannel(const std::string& uri, const mapperd::Credential* credential) {
  const auto number = [](const char* name, int value) {
    return grpc_arg{GRPC_ARG_INTEGER, const_cast<char*>(name), {.integer = value}};
  };
  // gRPC checks a message's size only after receiving all of it, so a quota must bound the memory.
  const Owned<grpc_resource_quota, grpc_resource_quota_unref> quota(
      grpc_resource_quota_create(nullptr));
  grpc_resource_quota_resize(quota.get(), 64 * Call::kMaxMessageBytes);
  std::array options = {
      number(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, Call::kMaxMessageBytes),
      number(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, Call::kMaxMessageBytes),
      number(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE),
      number(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0),
      number(GRPC_ARG_HTTP2_BDP_PROBE, 0),  // Its pings would wake the daemon.
      number(GRPC_ARG_ENABLE_CHANNELZ, 0),
      number(GRPC_ARG_ENABLE_RETRIES, 0),
      number(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1),
      grpc_arg{GRPC_ARG_POINTER,
               const_cast<char*>(GRPC_ARG_RESOURCE_QUOTA),
               {.pointer = {quota.get(), grpc_resource_quota_arg_vtable()}}}};
  const grpc_channel_args arguments{options.size(), options.data()};
  const Owned<grpc_channel_credentials, grpc_channel_credentials_release> security(
      credential ? TlsOf(credential->tls()) : grpc_insecure_credentials_create());
  return grpc_channel_create(uri.c_str(), security.get(), &arguments);
}

}  // namespace

void Call::DestroyQueue(grpc_completion_queue* queue) {
  grpc_completion_queue_shutdown(queue);
  grpc_completion_queue_destroy(queue);
}

Call::Call(const Target& target, const char* path, std::stop_token stop)
    : credential_(target.keyring ? target.keyring->current() : nullptr),
      queue_(grpc_completion_queue_create_for_pluck(nullptr)),
      channel_(NewChannel(target.uri, credential_.get())),
      call_(grpc_channel_create_call(channel_.get(), nullptr, 0, queue_.get(),
                                     grpc_slice_from_static_string(path), nullptr,
                                     gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr)),
      on_stop_(std::move(stop), [this] { Cancel(); }) {}

Call::~Call() {
  grpc_metadata_array_destroy(&headers_);
  grpc_metadata_array_destroy(&trailers_);
}

bool Call::Start(std::string_view request) {
  const grpc_op send_headers{.op = GRPC_OP_SEND_INITIAL_METADATA};
  const grpc_op receive_headers{.op = GRPC_OP_RECV_INITIAL_METADATA,
                                .data = {.recv_initial_metadata = {&headers_}}};
  const grpc_slice bytes = grpc_slice_from_copied_buffer(request.data(), request.size());
  const Buffer buffer(grpc_raw_byte_buffer_create(const_cast<grpc_slice*>(&bytes), 1));
  grpc_slice_unref(bytes);
  const grpc_op send_request{.op = GRPC_OP_SEND_MESSAGE, .data = {.send_message = {buffer.get()}}};
  // Over a unix socket, the daemon sends its headers only with its first reply.
  if (!credential_) return Run(std::array{send_headers, send_request, receive_headers});
  return Run(std::array{send_headers, receive_headers}) && IsOfOurCluster() &&
         Run(std::array{send_request});
}

std::optional<std::string> Call::Receive(Wait wait) {
  grpc_byte_buffer* received = nullptr;
  Run(std::array{grpc_op{.op = GRPC_OP_RECV_MESSAGE, .data = {.recv_message = {&received}}}}, wait);
  const Buffer buffer(received);
  if (!buffer) return std::nullopt;
  std::string message;
  message.reserve(grpc_byte_buffer_length(received));
  const grpc_slice_buffer& slices = received->data.raw.slice_buffer;
  for (const grpc_slice& slice : std::span(slices.slices, slices.count)) {
    message.append(reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)),
                   GRPC_SLICE_LENGTH(slice));
  }
  return message;
}

mapc_status Call::Finish() {
  if (is_untrusted_) return MAPC_ERR_CREDENTIAL;
  grpc_status_code code = GRPC_STATUS_UNKNOWN;
  grpc_slice details = grpc_empty_slice();
  Run(std::array{grpc_op{.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
                         .data = {.recv_status_on_client = {&trailers_, &code, &details}}}});
  grpc_slice_unref(details);
  if (code == GRPC_STATUS_OK) return MAPC_OK;
  if (code == GRPC_STATUS_PERMISSION_DENIED) return MAPC_ERR_CREDENTIAL;
  if (code == GRPC_STATUS_DATA_LOSS) return MAPC_ERR_DAMAGED;
  if (code == GRPC_STATUS_RESOURCE_EXHAUSTED) return MAPC_ERR_DAMAGED;  // A message was too large.
  return MAPC_ERR_REMOTE;
}

void Call::Cancel() { grpc_call_cancel(call_.get(), nullptr); }

// Runs one batch of operations. A timeout cancels the whole call.
bool Call::Run(std::span<const grpc_op> steps, Wait wait) {
  if (grpc_call_start_batch(call_.get(), steps.data(), steps.size(), this, nullptr) !=
      GRPC_CALL_OK) {
    return false;
  }
  const gpr_timespec never = gpr_inf_future(GPR_CLOCK_MONOTONIC);
  const gpr_timespec timeout = gpr_time_from_seconds(kStepTimeout.count(), GPR_TIMESPAN);
  const grpc_event event = grpc_completion_queue_pluck(
      queue_.get(), this, wait == Wait::kForEver ? never : timeout, nullptr);
  if (event.type == GRPC_OP_COMPLETE) return event.success != 0;
  Cancel();
  grpc_completion_queue_pluck(queue_.get(), this, never, nullptr);
  return false;
}

// Ignores the certificate's dates, since a node's clock may be wrong.
bool Call::IsOfOurCluster() {
  const Owned<grpc_auth_context, grpc_auth_context_release> peer(
      grpc_call_auth_context(call_.get()));
  grpc_auth_property_iterator found =
      grpc_auth_context_find_properties_by_name(peer.get(), GRPC_X509_PEM_CERT_PROPERTY_NAME);
  const grpc_auth_property* certificate = grpc_auth_property_iterator_next(&found);
  if (!certificate) {  // There is no connection.
    Cancel();
    return false;
  }
  did_handshake_ = true;
  is_untrusted_ =
      !credential_->CheckPeer({certificate->value, certificate->value_length}, std::nullopt).ok();
  return !is_untrusted_;
}

mapc_status Target::Parse(const RemoteDaemon& daemon, Target& target) {
  constexpr std::string_view kUnix = "unix:";
  const std::string_view address = daemon.address;
  if (address.starts_with(kUnix)) {
    if (address == kUnix) return MAPC_ERR_INVALID;
    // Absolute, since the program may change its working folder.
    std::string path = std::filesystem::absolute(address.substr(kUnix.size()));
    path.erase(0, std::min(path.find_first_not_of('/'), path.size()) - 1);
    if (path.size() >= sizeof(sockaddr_un::sun_path)) return MAPC_ERR_INVALID;
    target.uri = "unix://" + absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
    return MAPC_OK;
  }
  const std::optional<std::string> complete = mapperd::ParseAddress(address, mapperd::kDefaultPort);
  if (!complete) return MAPC_ERR_INVALID;
  if (!daemon.credential || *daemon.credential == '\0') return MAPC_ERR_CREDENTIAL;
  auto keyring = mapperd::Keyring::Open(std::filesystem::absolute(daemon.credential));
  if (!keyring.ok()) return MAPC_ERR_CREDENTIAL;
  target = {"dns:///" + *complete, *std::move(keyring)};
  return MAPC_OK;
}

}  // namespace mapclient
