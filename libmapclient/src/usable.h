/* Decides which ports a job may use. It is valid C, since the Open MPI component needs the same
 * rule. */
#pragma once

#include <stdbool.h>

#include "mapclient.h"

/* A port must be Active. A drained port is usable only if its host has no undrained Active port
 * in the same subnet. */
static inline bool IsUsablePort(uint32_t port_state, bool is_drained, uint32_t host_state) {
  return port_state == MAPC_PORT_ACTIVE && (!is_drained || host_state != MAPC_HOST_UP);
}
