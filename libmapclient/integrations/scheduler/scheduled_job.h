/* The variables that a scheduler gives a task. They are those of mapclient_settings.h, made safe
 * for a job that knows nothing of them and has yet to give its launcher options of its own. */
#ifndef MAPCLIENT_SCHEDULED_JOB_H
#define MAPCLIENT_SCHEDULED_JOB_H

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ScheduledTask {
  const char* run_dir;            /* As for mapc_settings_open, like the next. */
  const char* const* environment; /* Not NULL. It is read before anything is changed. */
  /* All the hosts of the job. With none, what was found on the job's first host goes on holding. */
  const char* const* hosts;
  size_t host_count;

  void (*change)(void* context, const char* name, const char* value); /* NULL removes it. */
  void (*tell)(void* context, const char* text); /* What was chosen and why. May be NULL. */
  void* context;
} ScheduledTask;

/* A missing or damaged map is no error.
 *   MAPC_ERR_SYSTEM */
mapc_status PutOnFabric(const ScheduledTask* task);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_SCHEDULED_JOB_H */
