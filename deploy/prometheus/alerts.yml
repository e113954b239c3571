# Alert rules for mapperd. Scrape each candidate, or the daemon that is alone, in the job "mapperd".
# Each alert's description is the next step.
groups:
  - name: mapperd-daemons
    rules:
      - alert: MapperdDown
        expr: up{job="mapperd"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "mapperd on {{ $labels.instance }} does not answer."
          description: "Run `systemctl status mapperd` there. The switches keep their tables."

      - alert: MapperdAllDown
        expr: max(up{job="mapperd"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No mapperd answers, so faults are neither mapped nor repaired."
          description: "Run `systemctl start mapperd` on the node of the master OpenSM."

      - alert: MapperdNoSingleCoordinator
        expr: >-
          sum by (cluster)
          (mapperd_leading * on (job, instance) group_left (cluster) mapperd_info{role="candidate"})
          != 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has {{ $value }} coordinators, and needs one."
          description: "Run `mapctl status` on each candidate, and check etcd's quorum."

      - alert: MapperdProblem
        expr: mapperd_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "mapperd on {{ $labels.instance }} shows a problem."
          description: "Run `mapctl status` there, which says what to do."

      # The other candidates repeat the coordinator's problems, so a cluster gets one alert for each
      # kind. The kinds that are left out have alerts of their own.
      - alert: MapperdCriticalProblem
        expr: >-
          max by (cluster, kind) (
            mapperd_problems_by_kind{severity="critical",
              kind!~"provisional-routes|not-installed|no-plugin|duplicate-guid"}
            * on (job, instance) group_left (cluster) mapperd_info
          ) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has a critical problem: {{ $labels.kind }}."
          description: "Run `mapctl status` on each candidate, which says what to do."

      - alert: MapperdMapStale
        expr: time() - mapperd_confirmed_timestamp_seconds > 600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The map on {{ $labels.instance }} has not been confirmed for ten minutes."
          description: "Run `mapctl status` on the coordinator, and check its port and clock."

      - alert: MapperdNodesBehind
        expr: mapperd_nodes_behind > 0 and mapperd_leading == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes give their jobs an old map."
          description: "Run `mapctl nodes`, and `mapctl status` on each that lags."

      - alert: MapperdCredentialExpires
        expr: mapperd_credential_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The credential of {{ $labels.instance }} has less than 30 days left."
          description: "Run `mapctl renew`, and copy the new files to the nodes and their image."

  - name: mapperd-routes
    rules:
      - alert: MapperdRoutesNotInstalled
        expr: >-
          mapperd_installed == 0 and mapperd_leading == 1
          and on (job, instance) mapperd_info{mode="route"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The switches do not hold the routes that {{ $labels.instance }} has committed."
          description: "Run `mapctl status` there, and check that the master OpenSM has the plug-in."

      - alert: MapperdRoutesProvisional
        expr: mapperd_provisional == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} repairs routes that it cannot commit."
          description: "Restore etcd's quorum, or make room on its state disk: `mapctl status` says which."

      - alert: MapperdTablesDrift
        expr: >-
          increase(mapperd_blocks_mended_total[1h]) > 0
          and on (job, instance) mapperd_info{mode="route"}
        labels: {severity: warning}
        annotations:
          summary: "Tables differed from the map in the last hour, and were written again."
          description: "See the notes of `mapctl status`, and look for a second subnet manager."

      - alert: MapperdLeftFrozen
        expr: mapperd_frozen == 1 and mapperd_leading == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "The routes have been frozen for a day, so none returns to a repaired link."
          description: "Run `mapctl thaw` if the maintenance is over."

  - name: mapperd-fabric
    rules:
      - alert: MapperdSwitchLost
        expr: max_over_time(mapperd_switches[6h]) - mapperd_switches > 0 and mapperd_leading == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} switches have left the fabric in the last six hours."
          description: "Run `mapctl history` to see which, and check their power."

      - alert: MapperdLinksFlap
        expr: mapperd_flapping_links > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} cables have failed more than once in the last hour."
          description: "Run `mapctl doctor` for their ends, and reseat or replace them."

      # Discards come with congestion and with a neighbour's reboot too.
      - alert: MapperdErrorsRise
        expr: mapperd_erring_ports{counter!~"transmit_discards|vl15_dropped"} > 0
        for: 75m # One burst counts for an hour.
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.counter }} keeps rising, now on {{ $value }} ports."
          description: "Run `mapctl doctor` for the cables, and clean or replace them."

      - alert: MapperdDuplicateGuids
        expr: mapperd_duplicate_guids > 0
        for: 5m # A cable that is being moved looks the same.
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes are left out of the map, since others have their GUIDs."
          description: "Run `mapctl doctor` for their places, and give each a GUID of its own."
