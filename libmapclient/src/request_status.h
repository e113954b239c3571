// Turns the code of a daemon's reply into the library's status.
#pragma once

#include "common/requests/message.h"
#include "mapclient.h"

namespace mapclient {

inline mapc_status StatusOf(mapperd::requests::Code code) {
  using enum mapperd::requests::Code;
  switch (code) {
    case kOk:
      return MAPC_OK;
    case kInvalid:
      return MAPC_ERR_INVALID;
    case kUnknownCluster:
      return MAPC_ERR_UNKNOWN_CLUSTER;
    case kNotPeer:
      return MAPC_ERR_CREDENTIAL;
    case kPeerDown:
      return MAPC_ERR_REMOTE;
    case kUnknownName:
      return MAPC_ERR_UNKNOWN_NAME;
    case kTaken:
      return MAPC_ERR_NAME_TAKEN;
    case kLimit:
      return MAPC_ERR_LIMIT;
    case kMalformedReply:
      return MAPC_ERR_DAMAGED;
    default:
      return MAPC_ERR_NO_DAEMON;
  }
}

}  // namespace mapclient
