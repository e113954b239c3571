/* Sets the environment variables that a scheduler gives a task. They are those of
 * mapclient_settings.h, adjusted to be safe for a job that does not know about them, and that
 * may later pass options of its own to its launcher. */
#ifndef MAPCLIENT_SCHEDULED_JOB_H
#define MAPCLIENT_SCHEDULED_JOB_H

#include "mapclient.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ScheduledTask {
  const char* run_dir; /* As for mapc_settings_open. */
  /* Never NULL. It is read completely before the first call of `change`. */
  const char* const* environment;
  /* All the hosts of the job. If the list is empty, the decisions that were made on the job's
   * first host stay in force. */
  const char* const* hosts;
  size_t host_count;

  /* Sets a variable. A NULL value removes the variable. */
  void (*change)(void* context, const char* name, const char* value);
  /* Receives a message about what was chosen and why. May be NULL. */
  void (*log)(void* context, const char* text);
  void* context;
} ScheduledTask;

/* Calls task->change for each variable that must change. A missing or damaged map is not an
 * error. Returns MAPC_OK, or MAPC_ERR_SYSTEM if a system call or an allocation failed. */
mapc_status PutOnFabric(const ScheduledTask* task);

#ifdef __cplusplus
}
#endif

#endif /* MAPCLIENT_SCHEDULED_JOB_H */
