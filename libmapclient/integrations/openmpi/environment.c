/* Sets the ranks' environment variables. */
#include <stdlib.h>
#include <string.h>

#include "libmapclient/integrations/openmpi/component.h"
#include "libmapclient/src/usable.h"
#include "mapclient_settings.h"
#include "opal/util/argv.h"
#include "opal/util/opal_environ.h"
#include "opal/util/output.h"
#include "orte/mca/rmaps/base/base.h"
#include "orte/util/proc_info.h"

enum { kHasAddress = 1, kHasVerbs = 2 };

/* Returns the ways in which a host can use the fabric, as a set of the flags above. */
static int TransportsOf(const mapc_snapshot* map, const mapc_place* place) {
  if (place->state != MAPC_HOST_UP && place->state != MAPC_HOST_DRAINED) return 0;
  int transports = 0;
  mapc_port port;
  for (uint32_t i = 0; mapc_snapshot_port(map, place->host, i, &port, sizeof(port)) == MAPC_OK;
       ++i) {
    if (port.has_verbs && IsUsablePort(port.state, port.drained, place->state))
      transports |= kHasVerbs;
  }
  mapc_address at;
  for (uint32_t i = 0; mapc_snapshot_address(map, place->host, i, &at, sizeof(at)) == MAPC_OK;
       ++i) {
    /* An interface from fabric_interfaces has no port, so this default stays. */
    port = (mapc_port){.state = MAPC_PORT_ACTIVE};
    mapc_snapshot_port(map, place->host, at.port, &port, sizeof(port));
    if (at.network == MAPC_NETWORK_FABRIC && IsUsablePort(port.state, port.drained, place->state)) {
      transports |= kHasAddress;
    }
  }
  return transports;
}

/* If only some hosts were restricted to the fabric, a job that could have run would fail or
 * hang. */
static bool AllCanMeetOnTheFabric(const mapc_snapshot* map, opal_pointer_array_t* nodes) {
  int shared = 0;
  for (int i = 0; i < nodes->size; ++i) {
    const orte_node_t* node = opal_pointer_array_get_item(nodes, i);
    if (!node) continue;
    const mapc_place place = PlaceOf(map, node);
    const int transports = TransportsOf(map, &place);
    if (transports == 0 || (shared != 0 && transports != shared)) {
      opal_output_verbose(1, orte_rmaps_base_framework.framework_output,
                          "mapperd: nothing is set, since %s %s", node->name,
                          transports == 0
                              ? "is not known to be on the fabric"
                              : "differs from the others in having verbs or an address");
      return false;
    }
    shared = transports;
  }
  return true;
}

static void Apply(const mapc_settings* settings, const char* prefix, orte_app_context_t* app) {
  const char* name = NULL;
  for (uint32_t i = 0; (name = mapc_settings_name(settings, i)) != NULL; ++i) {
    if (strncmp(name, prefix, strlen(prefix)) != 0) continue;
    const char* value = mapc_settings_value(settings, i);
    if (value) opal_setenv(name, value, true, &app->env);
    if (!value) opal_unsetenv(name, &app->env);
  }
}

/* Tells the other hosts which variables are the user's. Also forwards the OMPI_ variables, for
 * any host that has no map. */
static void Prepare(orte_app_context_t* app) {
  char** environment = opal_environ_merge(orte_launch_environ, app->env);
  mapc_settings* settings = NULL;
  mapc_settings_open(NULL, (const char* const*)environment, &settings);
  char** kept = NULL;
  for (uint32_t i = 0; mapc_settings_kept(settings, i); ++i) {
    opal_argv_append_nosize(&kept, mapc_settings_kept(settings, i));
  }
  if (kept) {
    char* list = opal_argv_join(kept, ',');
    opal_setenv(MAPC_KEEP_VARIABLE, list, true, &app->env);
    free(list);
  }
  opal_argv_free(kept);
  Apply(settings, "OMPI_", app);
  mapc_settings_close(settings);
  opal_argv_free(environment);
}

void PrepareSettings(const mapc_snapshot* map, orte_job_t* job) {
  /* With `mapctl exec`, the user has asked for the settings, and this host needs no map. */
  const char* agent = orte_fork_agent ? orte_fork_agent[0] : "";
  const bool uses_fabric =
      strstr(agent, "mapperd-rank") || AllCanMeetOnTheFabric(map, job->map->nodes);
  for (int i = 0; i < job->apps->size; ++i) {
    orte_app_context_t* app = opal_pointer_array_get_item(job->apps, i);
    if (!app) continue;
    if (!uses_fabric) opal_setenv(MAPC_KEEP_VARIABLE, "all", true, &app->env);
    Prepare(app);
  }
}

void ApplyOwnSettings(orte_app_context_t* app) {
  mapc_settings* settings = NULL;
  if (mapc_settings_open(NULL, (const char* const*)app->env, &settings) != MAPC_OK) return;
  opal_output_verbose(1, orte_rmaps_base_framework.framework_output, "mapperd: %s: %s",
                      orte_process_info.nodename, mapc_settings_text(settings));
  Apply(settings, "", app);
  mapc_settings_close(settings);
}
