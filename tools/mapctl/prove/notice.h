/* The datagrams that the library preloaded into a rank sends to the rank's JobMonitor. */
#pragma once

#include <stdint.h>

/* The variable that holds the name of the monitor's abstract unix socket. */
#define MAPCTL_WITNESS "MAPCTL_WITNESS"

enum mapctl_notice_kind {
  MAPCTL_NOTICE_PROGRAM = 1, /* The program `name` has started. */
  MAPCTL_NOTICE_TCP,         /* `number` is the cookie of a new connection. */
  MAPCTL_NOTICE_UDP,         /* The process is about to use UDP. */
  MAPCTL_NOTICE_QUEUE_PAIR   /* A queue pair is on port `number` of the device `name`. */
};

struct mapctl_notice {
  uint64_t kind;
  uint64_t number;
  char name[64];
};
