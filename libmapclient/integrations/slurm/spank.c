/* A Slurm SPANK plug-in. It gives every task, including a batch script, the variables that make
 * it use its own host's fabric devices. It never fails a job. See docs/schedulers.md. */
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdlib.h>
#include <string.h>

#include "libmapclient/integrations/scheduler/scheduled_job.h"

SPANK_PLUGIN(mapperd, 1)

static const char kRunDir[] = "run_dir=";

/* Returns the text after `key`, or NULL if `entry` does not begin with `key`. */
static const char* ValueIn(const char* entry, const char* key) {
  return strncmp(entry, key, strlen(key)) == 0 ? entry + strlen(key) : NULL;
}

/* A mistake in plugstack.conf concerns the admin, so it is reported in slurmd's log and not to
 * jobs. */
int slurm_spank_init(spank_t spank, int argc, char** argv) {
  (void)spank;
  if (spank_context() != S_CTX_SLURMD) return ESPANK_SUCCESS;
  for (int i = 0; i < argc; ++i) {
    if (!ValueIn(argv[i], kRunDir))
      slurm_error("mapperd: ignoring '%s': only run_dir=PATH is known", argv[i]);
  }
  return ESPANK_SUCCESS;
}

static void Change(void* spank, const char* name, const char* value) {
  const spank_err_t error =
      value ? spank_setenv(spank, name, value, 1) : spank_unsetenv(spank, name);
  if (error != ESPANK_SUCCESS) slurm_error("mapperd: %s: %s", name, spank_strerror(error));
}

static void Log(void* spank, const char* text) {
  (void)spank;
  slurm_verbose("mapperd: %s", text);
}

/* Returns the hosts of the whole job. The step's list would not do, since the steps that mpirun
 * starts leave out mpirun's own host. The caller frees each name, and the array. */
static char** HostsOf(const char* const* environment, size_t* count) {
  const char* ranges = "";
  for (; *environment; ++environment) {
    const char* value = ValueIn(*environment, "SLURM_JOB_NODELIST=");
    if (value) ranges = value;
  }
  __auto_type list = slurm_hostlist_create(ranges); /* Its type differs between releases. */
  if (!list) return NULL;
  char** hosts = (char**)calloc(slurm_hostlist_count(list) + 1, sizeof *hosts);
  while (hosts && (hosts[*count] = slurm_hostlist_shift(list)) != NULL) ++*count;
  slurm_hostlist_destroy(list);
  return hosts;
}

/* This is the only hook that runs entirely as the job's user. That matters, because the user's
 * own configuration files are read. */
int slurm_spank_task_init(spank_t spank, int argc, char** argv) {
  ScheduledTask task = {.change = Change, .log = Log, .context = spank};
  for (int i = 0; i < argc; ++i) {
    if (ValueIn(argv[i], kRunDir)) task.run_dir = ValueIn(argv[i], kRunDir);
  }
  if (spank_get_item(spank, S_JOB_ENV, &task.environment) != ESPANK_SUCCESS) return ESPANK_SUCCESS;
  char** hosts = HostsOf(task.environment, &task.host_count);
  task.hosts = (const char* const*)hosts;
  const mapc_status status = PutOnFabric(&task);
  if (status != MAPC_OK) {
    slurm_error("mapperd: the job's settings stay as they are: %s", mapc_status_text(status));
  }
  for (size_t i = 0; i < task.host_count; ++i) free(hosts[i]);
  free((void*)hosts);
  return ESPANK_SUCCESS;
}
