// The TLS credentials and gRPC options of Connections.
//
// The TLS handshake proves only that each end holds the key of the certificate that it presents.
// Credential::CheckPeer verifies the certificate afterwards. OpenSSL cannot do that for us: it
// would use the local clock, which may be wrong, and could not tell the other end why it refuses.
#pragma once

#include <grpcpp/grpcpp.h>

#include <functional>
#include <memory>
#include <string>

#include "common/trust/credential.h"

namespace mapperd {

// The header in which a client says why it refuses the server's certificate.
inline constexpr char kObjectionHeader[] = "mapperd-objection-bin";

// Keeps failed handshakes out of gRPC's log, for the whole process.
void FilterGrpcLog();

// Sets the server's limits. It also sizes `quota`, which the outgoing channels share.
void ConfigureServer(grpc::ServerBuilder& builder, grpc::ResourceQuota& quota);

// Presents the keyring's current credential in each handshake. The result must outlive the server.
std::shared_ptr<grpc::ServerCredentials> ServerTls(const Keyring& keyring);

// Returns a channel with a TCP connection of its own, which receives messages of up to `max_bytes`.
std::shared_ptr<grpc::Channel> NewChannel(const std::string& address, const Credential& credential,
                                          const grpc::ResourceQuota& quota, int max_bytes);

// Call credentials that pass the server's certificate to `check`, on any thread, before the call's
// headers are sent. An error from `check` is sent in kObjectionHeader.
std::shared_ptr<grpc::CallCredentials> CheckServerWith(
    std::function<absl::Status(std::string certificate)> check);

// Returns the other end's certificate as PEM, or an empty string if it presented none.
std::string CertificateOf(const grpc::AuthContext& peer);

}  // namespace mapperd
