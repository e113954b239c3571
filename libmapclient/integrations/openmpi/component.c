/* An rmaps component for Open MPI 4.1. It places no rank itself. It runs Open MPI's own mappers,
 * renumbers the ranks that they placed, and gives the ranks on each host that host's variables. */
#include "libmapclient/integrations/openmpi/component.h"

#include "orte/mca/rmaps/base/base.h"
#include "orte/mca/schizo/schizo.h"

enum { kPriority = 20000 }; /* Above the rankfile mapper's, which is the highest. */

static bool orders_ranks;
static int (*next_setup_fork)(orte_job_t*, orte_app_context_t*);

static int AfterMapping(orte_job_t* job) {
  mapc_snapshot* map = NULL;
  mapc_snapshot_open(NULL, &map);
  PrepareSettings(map, job);
  const int status = map && orders_ranks ? OrderRanks(map, job) : ORTE_SUCCESS;
  mapc_snapshot_close(map);
  return status;
}

static int MapJob(orte_job_t* job) {
  orte_rmaps_base_selected_module_t* mapper = NULL;
  OPAL_LIST_FOREACH(mapper, &orte_rmaps_base.selected_modules, orte_rmaps_base_selected_module_t) {
    if (mapper->module->map_job == MapJob) continue;
    const int status = mapper->module->map_job(job);
    if (status == ORTE_SUCCESS) return AfterMapping(job);
    if (status != ORTE_ERR_TAKE_NEXT_OPTION) return status;
  }
  return ORTE_ERR_TAKE_NEXT_OPTION;
}

static int SetUpFork(orte_job_t* job, orte_app_context_t* app) {
  const int status = next_setup_fork(job, app);
  if (status == ORTE_SUCCESS) ApplyOwnSettings(app);
  return status;
}

/* Every Open MPI daemon loads the mappers, but calls none of them for a job with a rankfile. It
 * always calls setup_fork before it starts ranks, so we hook that function too. */
static int Query(mca_base_module_t** module, int* priority) {
  static orte_rmaps_base_module_t mapper = {.map_job = MapJob};
  if (!next_setup_fork) {
    next_setup_fork = orte_schizo.setup_fork;
    orte_schizo.setup_fork = SetUpFork;
  }
  *module = (mca_base_module_t*)&mapper;
  *priority = kPriority;
  return ORTE_SUCCESS;
}

static int Close(void) {
  if (next_setup_fork) orte_schizo.setup_fork = next_setup_fork;
  next_setup_fork = NULL;
  return ORTE_SUCCESS;
}

static int Register(void);

__attribute__((visibility("default"))) orte_rmaps_base_component_t mca_rmaps_mapperd_component = {
    .base_version = {ORTE_RMAPS_BASE_VERSION_2_0_0, .mca_component_name = "mapperd",
                     MCA_BASE_MAKE_VERSION(component, ORTE_MAJOR_VERSION, ORTE_MINOR_VERSION,
                                           ORTE_RELEASE_VERSION),
                     .mca_close_component = Close, .mca_query_component = Query,
                     .mca_register_component_params = Register}};

static int Register(void) {
  orders_ranks = true;
  mca_base_component_var_register(
      &mca_rmaps_mapperd_component.base_version, "order",
      "Number the ranks so that those on one leaf switch are neighbours", MCA_BASE_VAR_TYPE_BOOL,
      NULL, 0, 0, OPAL_INFO_LVL_3, MCA_BASE_VAR_SCOPE_READONLY, &orders_ranks);
  return ORTE_SUCCESS;
}
