/* Finds where the job's hosts are in the fabric, and renumbers the ranks accordingly. */
#include <netdb.h>
#include <stdlib.h>

#include "libmapclient/integrations/openmpi/component.h"
#include "opal/mca/hwloc/base/base.h"
#include "orte/mca/rmaps/base/base.h"
#include "orte/mca/rmaps/base/rmaps_private.h"
#include "orte/util/attr.h"

enum { kFirstHost, kFirstLeaf, kFirstPod, kElsewhere, kUnknown };

typedef struct Entry {
  orte_node_t* node;
  int nearness; /* To the first host. */
  uint32_t order;
  int position; /* The node's position before sorting. */
} Entry;

static int Compare(const void* left, const void* right) {
  const Entry *a = left, *b = right;
  if (a->nearness != b->nearness) return a->nearness - b->nearness;
  if (a->order != b->order) return a->order < b->order ? -1 : 1;
  return a->position - b->position;
}

static int Nearness(const mapc_place* first, const mapc_place* place) {
  if (place->host == MAPC_NONE) return kUnknown;
  if (place->leaf == first->leaf) return kFirstLeaf;
  return place->pod == first->pod ? kFirstPod : kElsewhere;
}

mapc_place PlaceOf(const mapc_snapshot* map, const orte_node_t* node) {
  mapc_place place = {MAPC_NONE, MAPC_NONE, MAPC_NONE, MAPC_NONE, MAPC_HOST_UNKNOWN};
  const char* name = node->name;
  if (mapc_snapshot_places(map, &name, 1, &place, sizeof(place)) != MAPC_OK) return place;
  /* An alias such as "inode1" is known only to the resolver. The launch has just resolved the
   * same name. */
  struct addrinfo* found = NULL;
  if (place.host != MAPC_NONE || getaddrinfo(name, NULL, NULL, &found) != 0) return place;
  for (const struct addrinfo* at = found; at && place.host == MAPC_NONE; at = at->ai_next) {
    char text[NI_MAXHOST] = "";
    getnameinfo(at->ai_addr, at->ai_addrlen, text, sizeof(text), NULL, 0, NI_NUMERICHOST);
    const char* address = text;
    mapc_snapshot_places(map, &address, 1, &place, sizeof(place));
  }
  freeaddrinfo(found);
  return place;
}

/* Sorts the nodes by nearness to the first. Returns whether any node has moved. */
static bool SortNodes(const mapc_snapshot* map, opal_pointer_array_t* nodes, int count) {
  Entry* entries = calloc(count, sizeof(Entry));
  mapc_place first = {0};
  int found = 0;
  for (orte_node_t* node = NULL; entries && found < count; ++found) {
    node = opal_pointer_array_get_item(nodes, found);
    if (!node) break;
    const mapc_place place = PlaceOf(map, node);
    if (found == 0) first = place;
    entries[found] =
        (Entry){node, found == 0 ? kFirstHost : Nearness(&first, &place), place.order, found};
  }
  if (found > 0) qsort(entries, found, sizeof(Entry), Compare);
  bool moved = false;
  for (int i = 0; i < found; ++i) {
    opal_pointer_array_set_item(nodes, i, entries[i].node);
    moved |= entries[i].position != i;
  }
  free(entries);
  return moved;
}

/* Hosts with equal hardware share one topology, in which Open MPI counts the ranks that it has
 * bound. It clears those counts between hosts, but misses the NUMA nodes, which hwloc 2 keeps
 * outside its tree. */
static void ClearNumaCounts(hwloc_topology_t topology) {
  const unsigned count =
      opal_hwloc_base_get_nbobjs_by_type(topology, HWLOC_OBJ_NODE, 0, OPAL_HWLOC_LOGICAL);
  for (unsigned i = 0; i < count; ++i) {
    const struct hwloc_obj* numa =
        opal_hwloc_base_get_obj_by_type(topology, HWLOC_OBJ_NODE, 0, i, OPAL_HWLOC_LOGICAL);
    if (numa && numa->userdata) ((opal_hwloc_obj_data_t*)numa->userdata)->num_bound = 0;
  }
}

/* If a job is fully described, no daemon binds its own ranks, and mpirun binds only the ranks on
 * its own host. So this binds the ranks of each other host, one host at a time, as that host's
 * daemon would have. It sets orte_no_vm because Open MPI binds for another host only when it
 * believes that there are no daemons. */
static int BindOtherHosts(orte_job_t* job) {
  const opal_binding_policy_t policy = job->map->binding;
  if (ORTE_FLAG_TEST(job, ORTE_JOB_FLAG_OVERSUBSCRIBED) && !OPAL_BINDING_POLICY_IS_SET(policy)) {
    return ORTE_SUCCESS;
  }
  opal_pointer_array_t* nodes = job->map->nodes;
  job->map->nodes = OBJ_NEW(opal_pointer_array_t);
  int status = opal_pointer_array_init(job->map->nodes, 1, 1, 1);
  orte_no_vm = true;
  for (int i = 0; status == ORTE_SUCCESS && i < nodes->size; ++i) {
    orte_node_t* node = opal_pointer_array_get_item(nodes, i);
    if (!node || !node->topology || node->index == (int)ORTE_PROC_MY_NAME->vpid) continue;
    opal_pointer_array_set_item(job->map->nodes, 0, node);
    status = orte_rmaps_base_compute_bindings(job);
    ClearNumaCounts(node->topology->topo);
    job->map->binding = policy; /* Open MPI drops a default policy that does not fit a host. */
  }
  orte_no_vm = false;
  OBJ_RELEASE(job->map->nodes);
  job->map->nodes = nodes;
  return status;
}

int OrderRanks(const mapc_snapshot* map, orte_job_t* job) {
  /* A rankfile and sequential mapping have numbered the ranks already. */
  if (orte_get_attribute(&job->attributes, ORTE_JOB_FULLY_DESCRIBED, NULL, OPAL_BOOL) ||
      ORTE_FLAG_TEST(job, ORTE_JOB_FLAG_RESTART) || orte_no_vm || job->map->num_nodes < 3 ||
      !SortNodes(map, job->map->nodes, job->map->num_nodes) || orte_do_not_launch) {
    return ORTE_SUCCESS;
  }
  /* Mark the job as fully described. Otherwise each daemon would number the ranks by itself, in
   * the order in which the daemons started. With a full description, even a daemon that lacks
   * this component uses our numbers. */
  int status = orte_rmaps_base_assign_locations(job);
  if (status == ORTE_SUCCESS) status = orte_rmaps_base_compute_vpids(job);
  if (status == ORTE_SUCCESS) status = orte_rmaps_base_compute_local_ranks(job);
  if (status == ORTE_SUCCESS) status = BindOtherHosts(job);
  if (status != ORTE_SUCCESS) return status;
  return orte_set_attribute(&job->attributes, ORTE_JOB_FULLY_DESCRIBED, ORTE_ATTR_GLOBAL, NULL,
                            OPAL_BOOL);
}
