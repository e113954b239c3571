/* The two jobs of the rmaps component. Neither fails for want of a map. */
#pragma once

#include "orte_config.h"
/* The rest must follow that. */
#include "mapclient.h"
#include "orte/runtime/orte_globals.h"

/* The place of a node, by its name or else by the addresses that this resolves to. Its host is
 * MAPC_NONE if it is unknown, or `map` is NULL. */
mapc_place PlaceOf(const mapc_snapshot* map, const orte_node_t* node);

/* On mpirun's host, once the job is mapped: settles what all its hosts must agree on. */
void PrepareSettings(const mapc_snapshot* map, orte_job_t* job);
/* On each host, once app->env is all that its ranks will get. */
void ApplyOwnSettings(orte_app_context_t* app);

/* Numbers the ranks of a job that has been mapped so that those of a leaf are neighbours. Each
 * host keeps as many as it has, and the first keeps rank 0. Returns an ORTE status. */
int OrderRanks(const mapc_snapshot* map, orte_job_t* job);
