/* What the library that is preloaded into a rank tells the rank's witness: one datagram each. */
#pragma once

#include <stdint.h>

/* The variable that holds the name of the witness's abstract unix socket. */
#define MAPCTL_WITNESS "MAPCTL_WITNESS"

enum mapctl_notice_kind {
  MAPCTL_NOTICE_PROGRAM = 1, /* A program starts. `name` is its own. */
  MAPCTL_NOTICE_TCP,         /* `number` is the cookie of a new connection. */
  MAPCTL_NOTICE_UDP,         /* It is about to use UDP. */
  MAPCTL_NOTICE_QUEUE_PAIR   /* One is on port `number` of the device `name`. */
};

struct mapctl_notice {
  uint64_t kind;
  uint64_t number;
  char name[64];
};
