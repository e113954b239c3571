// The functions that OpenSM calls. An exception must not unwind through OpenSM: it ends the
// process, and a standby takes over.

#include <syslog.h>

#include "mapperd/opensm/change_events.h"
#include "mapperd/opensm/handover.h"
#include "mapperd/opensm/logic/multicast.h"
#include "mapperd/opensm/opensm_headers.h"
#include "mapperd/opensm/opensm_multicast.h"
#include "mapperd/opensm/plugin_shell.h"

namespace mapperd::opensm {
namespace {

struct Instance {
  explicit Instance(osm_opensm_t* opensm)
      : subnet(opensm),
        handover(opensm),
        multicast_subnet(opensm),
        local_sweeper(opensm, subnet),
        shell(subnet, local_sweeper, {.take_over = &handover, .multicast = &multicast}),
        changes(opensm, subnet, shell) {}
  bool FillTables() {
    const bool is_filled = shell.FillTables();
    has_routed |= is_filled;
    if (!is_filled && has_routed && !handover.IsWaiting()) subnet.KeepEngineAfterFailure();
    return is_filled;
  }

  bool has_routed = false;
  OpenSmSubnet subnet;
  Handover handover;
  OpenSmMulticast multicast_subnet;
  Multicast multicast{multicast_subnet};
  LocalSweeper local_sweeper;
  PluginShell shell;
  ChangeEvents changes;
};

int SetUpEngine(osm_routing_engine* engine, osm_opensm_t*) noexcept {
  // A positive result runs OpenSM's own builder, and a negative one fails the sweep.
  engine->build_lid_matrices = [](void* instance) noexcept {
    return static_cast<Instance*>(instance)->subnet.FillHops() ? 0 : 1;
  };
  engine->ucast_build_fwd_tables = [](void* instance) noexcept {
    return static_cast<Instance*>(instance)->FillTables() ? 0 : -1;
  };
  engine->mcast_build_stree = [](void* instance, osm_mgrp_box_t* groups) noexcept {
    static_cast<Instance*>(instance)->subnet.OnGroupBuild();
    static_cast<Instance*>(instance)->multicast.BuildGroup(Lid{groups->mlid});
    return IB_SUCCESS;
  };
  // OpenSM frees the engine before the plug-in, and a local sweep uses the engine.
  engine->destroy = [](void* instance) noexcept {
    static_cast<Instance*>(instance)->shell.StopTimer();
  };
  Instance& own = *static_cast<Instance*>(engine->context);
  return own.multicast_subnet.ReceiveAnswers() && own.changes.WatchLightSweeps() ? 0 : -1;
}

void* Create(osm_opensm_t* opensm) noexcept {
  // OpenSM compares only version strings, and a vendor's build may lay its state out differently.
  if (opensm->sm.p_lock != &opensm->lock) {
    syslog(LOG_ERR, "mapperd: the plug-in was not built with this OpenSM's headers: rebuild it");
    return nullptr;
  }
  auto instance = std::make_unique<Instance>(opensm);
  const external_routing_engine_module_t engine{.name = kEngineName, .setup = SetUpEngine};
  if (osm_register_external_routing_engine(opensm, &engine, instance.get()) != CL_SUCCESS) {
    return nullptr;
  }
  return instance.release();
}

void Destroy(void* instance) noexcept { delete static_cast<Instance*>(instance); }

void Report(void* instance, osm_epi_event_id_t event, void* data) noexcept {
  PluginShell& shell = static_cast<Instance*>(instance)->shell;
  switch (event) {
    case OSM_EVENT_ID_TRAP:
      return static_cast<Instance*>(instance)->changes.OnNotice(data);
    case OSM_EVENT_ID_LFT_CHANGE: {
      const auto* change = static_cast<const osm_epi_lft_change_event_t*>(data);
      if (change->flags == LFT_CHANGED_BLOCK) {
        shell.OnBlockAnswered(GuidOf(*change->p_sw->p_node));
      }
      return;
    }
    case OSM_EVENT_ID_HEAVY_SWEEP_START:
      return shell.OnSweepStart();
    case OSM_EVENT_ID_HEAVY_SWEEP_DONE:
      return shell.OnDiscovered();
    case OSM_EVENT_ID_UCAST_ROUTING_DONE:
      return shell.OnTablesWritten(reinterpret_cast<std::uintptr_t>(data) ==
                                   UCAST_ROUTING_HEAVY_SWEEP);
    case OSM_EVENT_ID_SUBNET_UP:
      return shell.OnSweepEnd();
    case OSM_EVENT_ID_STATE_CHANGE:
      return shell.OnStateChange();
    default:
      return;
  }
}

}  // namespace
}  // namespace mapperd::opensm

extern "C" {
[[gnu::visibility("default")]] osm_event_plugin_t osm_event_plugin = {
    OSM_VERSION, mapperd::opensm::Create, mapperd::opensm::Destroy, mapperd::opensm::Report};
}
