// How the library's functions arrive at the mapc_status that they return.
#pragma once

#include <cerrno>
#include <memory>
#include <system_error>

#include "common/requests/message.h"
#include "mapclient.h"

// Passes a status other than MAPC_OK on to the caller.
#define MAPC_RETURN_IF_ERROR(...)                                                         \
  do {                                                                                    \
    if (const mapc_status returned = (__VA_ARGS__); returned != MAPC_OK) return returned; \
  } while (false)

namespace mapclient {

// Runs `work`, and turns an exception into MAPC_ERR_SYSTEM with errno set. The unwinding of a
// cancelled thread is not a std::exception, so it passes through, as it must.
template <typename Work>
mapc_status Guarded(Work work) {
  try {
    return work();
  } catch (const std::system_error& error) {
    errno = error.code().value();
  } catch (const std::exception&) {
    errno = ENOMEM;
  }
  return MAPC_ERR_SYSTEM;
}

// Implements a function that opens a handle. `open(std::unique_ptr<Object>&)` makes the object and
// returns a status. The caller gets the object only if that status is MAPC_OK.
template <typename Object, typename Handle, typename Open>
mapc_status OpenHandle(Handle** handle, Open open) {
  if (!handle) return MAPC_ERR_INVALID;
  return Guarded([&] {
    std::unique_ptr<Object> opened;
    const mapc_status status = open(opened);
    if (status == MAPC_OK) *handle = opened.release();
    return status;
  });
}

// For the code of a daemon's reply.
inline mapc_status StatusOf(mapperd::requests::Code code) {
  using enum mapperd::requests::Code;
  if (code == kOk) return MAPC_OK;
  if (code == kInvalid) return MAPC_ERR_INVALID;
  if (code == kUnknownCluster) return MAPC_ERR_UNKNOWN_CLUSTER;
  if (code == kNotPeer) return MAPC_ERR_CREDENTIAL;
  if (code == kPeerDown) return MAPC_ERR_REMOTE;
  if (code == kUnknownName) return MAPC_ERR_UNKNOWN_NAME;
  if (code == kTaken) return MAPC_ERR_NAME_TAKEN;
  if (code == kLimit) return MAPC_ERR_LIMIT;
  if (code == kMalformedReply) return MAPC_ERR_DAMAGED;
  return MAPC_ERR_NO_DAEMON;
}

}  // namespace mapclient
