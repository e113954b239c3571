/* The two tasks of the rmaps component: setting variables and ordering ranks. A missing map
 * makes neither fail. */
#pragma once

#include "orte_config.h"
/* orte_config.h must come first. */
#include "mapclient.h"
#include "orte/runtime/orte_globals.h"

/* Finds a node's place by its name, or else by the addresses that its name resolves to. The
 * place's host is MAPC_NONE if the node is unknown or `map` is NULL. */
mapc_place PlaceOf(const mapc_snapshot* map, const orte_node_t* node);

/* Runs on mpirun's host once the job is mapped, and decides what all its hosts must agree on. */
void PrepareSettings(const mapc_snapshot* map, orte_job_t* job);
/* Runs on each host, once app->env holds the ranks' whole environment. */
void ApplyOwnSettings(orte_app_context_t* app);

/* Renumbers the ranks of a mapped job so that the ranks on each leaf are consecutive. Each host
 * keeps its number of ranks, and the first host keeps rank 0. Returns an ORTE status. */
int OrderRanks(const mapc_snapshot* map, orte_job_t* job);
