// Keeps the module's private copy of gRPC from disturbing the program that loaded it.
#pragma once

namespace mapclient {

// Call it before any use of OpenSSL.
void PrepareOpenSsl();

// Initializes gRPC so that it logs nothing and ignores the environment. It is never shut down.
void StartGrpcOnce();

}  // namespace mapclient
