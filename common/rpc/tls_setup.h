// How gRPC is set up for Connections.
//
// The TLS handshake proves only that each side holds the key of the certificate that it
// shows. Credential::CheckPeer then judges the certificate: OpenSSL would go by the local clock,
// and could tell the other side nothing of the cause.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/trust/credential.h"

namespace grpc {
class AuthContext;
class CallCredentials;
class Channel;
class ResourceQuota;
class ServerBuilder;
class ServerCredentials;
}  // namespace grpc

namespace mapperd {

// The header in which a dialer says why it refuses the listener.
inline constexpr char kObjectionHeader[] = "mapperd-objection-bin";

void SetUpGrpcOnce();

// Sets the limits, that of `quota` too, which the dialers then share.
void ConfigureListener(grpc::ServerBuilder& builder, grpc::ResourceQuota& quota);

// Shows the keyring's credential of the moment in each handshake. Must outlive the server.
std::shared_ptr<grpc::ServerCredentials> ListenerTls(const Keyring& keyring);

// A channel that shares its connection with no other, and takes messages of up to `most_bytes`.
std::shared_ptr<grpc::Channel> NewChannel(const std::string& address, const Credential& credential,
                                          const grpc::ResourceQuota& quota, int most_bytes);

// Calls `judge` with the listener's certificate, on any thread, before the call's headers leave.
// An error goes into kObjectionHeader.
std::shared_ptr<grpc::CallCredentials> JudgeListener(
    std::function<absl::Status(std::string certificate)> judge);

std::string CertificateOf(const grpc::AuthContext& peer);  // As PEM; empty for none.

}  // namespace mapperd
