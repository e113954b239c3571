# For `promtool test rules`. Each story compares all the alerts that fire, so none can fire unseen.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a cluster in route mode is well for ten minutes, and then its fabric and routes ail
    interval: 1m
    input_series:
      - {series: 'up{job="mapperd",instance="a"}', values: 1x100}
      - {series: 'up{job="other",instance="a"}', values: 0x100}
      - series: mapperd_info{job="mapperd",instance="a",cluster="c",mode="route",role="candidate"}
        values: 1x100
      - {series: 'mapperd_leading{job="mapperd",instance="a"}', values: 1x100}
      - {series: 'mapperd_installed{job="mapperd",instance="a"}', values: 1 0 1x8 0x90}
      - {series: 'mapperd_provisional{job="mapperd",instance="a"}', values: 0x10 1x90}
      - {series: 'mapperd_problems{job="mapperd",instance="a"}', values: 0 1 0x8 1x90}
      - {series: 'mapperd_nodes_behind{job="mapperd",instance="a"}', values: 0 9 0x8 2x90}
      - {series: 'mapperd_blocks_mended_total{job="mapperd",instance="a"}', values: 4x10 5x90}
      - {series: 'mapperd_switches{job="mapperd",instance="a"}', values: 20x10 18x90}
      - {series: 'mapperd_flapping_links{job="mapperd",instance="a"}', values: 0x10 3x90}
      - {series: 'mapperd_duplicate_guids{job="mapperd",instance="a"}', values: 0 1 0x8 1x90}
      - series: mapperd_confirmed_timestamp_seconds{job="mapperd",instance="a"}
        values: 0+60x10 600x90
      - series: mapperd_credential_expiry_timestamp_seconds{job="mapperd",instance="a"}
        values: 2593200x100 # 30 days and 20 minutes.
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 2m}
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MapperdCredentialExpires"}', value: 1}
          - {labels: '{alertname="MapperdDuplicateGuids"}', value: 1}
          - {labels: '{alertname="MapperdLinksFlap"}', value: 1}
          - {labels: '{alertname="MapperdMapStale"}', value: 1}
          - {labels: '{alertname="MapperdNodesBehind"}', value: 1}
          - {labels: '{alertname="MapperdProblem"}', value: 1}
          - {labels: '{alertname="MapperdRoutesNotInstalled"}', value: 1}
          - {labels: '{alertname="MapperdRoutesProvisional"}', value: 1}
          - {labels: '{alertname="MapperdSwitchLost"}', value: 1}
          - {labels: '{alertname="MapperdTablesDrift"}', value: 1}
    alert_rule_test:
      - alertname: MapperdSwitchLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: mapperd, instance: a, severity: critical}
            exp_annotations:
              summary: 2 switches have left the fabric in the last six hours.
              description: Run `mapctl history` to see which, and check their power.

  - name: in observe mode the tables are another's, and only errors that keep rising count
    interval: 1m
    input_series:
      - series: mapperd_info{job="mapperd",instance="a",cluster="c",mode="observe",role="candidate"}
        values: 1x100
      - {series: 'mapperd_leading{job="mapperd",instance="a"}', values: 1x100}
      - {series: 'mapperd_installed{job="mapperd",instance="a"}', values: 0x100}
      - {series: 'mapperd_blocks_mended_total{job="mapperd",instance="a"}', values: 0+1x100}
      - {series: 'mapperd_erring_ports{counter="transmit_discards"}', values: 5x100}
      - {series: 'mapperd_erring_ports{counter="receive_errors"}', values: 1x60 0x40}
      - {series: 'mapperd_erring_ports{counter="symbol_errors"}', values: 1x100}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m}
      - expr: *firing
        eval_time: 80m
        exp_samples: [{labels: '{alertname="MapperdErrorsRise"}', value: 1}]

  - name: of two clusters, one loses its coordinator and its candidates one by one
    interval: 1m
    input_series:
      - {series: 'up{job="mapperd",instance="a"}', values: 1x10 0x30}
      - {series: 'up{job="mapperd",instance="b"}', values: 1x20 0x20}
      - {series: 'up{job="mapperd",instance="z"}', values: 1x20 0x20}
      - {series: 'mapperd_info{job="mapperd",instance="a",cluster="c",role="candidate"}', values: 1x10 stale}
      - {series: 'mapperd_info{job="mapperd",instance="b",cluster="c",role="candidate"}', values: 1x20 stale}
      - {series: 'mapperd_info{job="mapperd",instance="z",cluster="d",role="candidate"}', values: 1x20 stale}
      - {series: 'mapperd_leading{job="mapperd",instance="a"}', values: 1x10 stale}
      - {series: 'mapperd_leading{job="mapperd",instance="b"}', values: 0x20 stale}
      - {series: 'mapperd_leading{job="mapperd",instance="z"}', values: 1x20 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MapperdDown"}', value: 1}
          - {labels: '{alertname="MapperdNoSingleCoordinator"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MapperdAllDown"}', value: 1}
          - {labels: '{alertname="MapperdDown"}', value: 3}

  - name: a freeze is forgotten
    interval: 5m
    input_series:
      - {series: mapperd_frozen, values: 1x300}
      - {series: mapperd_leading, values: 1x300}
    promql_expr_test:
      - {expr: *firing, eval_time: 23h}
      - expr: *firing
        eval_time: 24h5m
        exp_samples: [{labels: '{alertname="MapperdLeftFrozen"}', value: 1}]

  - name: a lasting critical problem fires once for its cluster, unless its kind has its own alert
    interval: 1m
    input_series:
      - {series: 'mapperd_info{job="mapperd",instance="a",cluster="c"}', values: 1x30}
      - {series: 'mapperd_info{job="mapperd",instance="b",cluster="c"}', values: 1x30}
      - series: mapperd_problems_by_kind{job="mapperd",instance="a",kind="no-master",severity="critical"}
        values: 0x10 1x10 0x10
      - series: mapperd_problems_by_kind{job="mapperd",instance="b",kind="no-master",severity="critical"}
        values: 0x10 1x10 0x10
      - series: mapperd_problems_by_kind{job="mapperd",instance="a",kind="unreachable",severity="critical"}
        values: 0 1 1 0x28
      - series: mapperd_problems_by_kind{job="mapperd",instance="a",kind="no-plugin",severity="critical"}
        values: 1x30
      - series: mapperd_problems_by_kind{job="mapperd",instance="a",kind="no-majority",severity="warning"}
        values: 1x30
    promql_expr_test:
      - {expr: *firing, eval_time: 2m}
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="MapperdCriticalProblem"}', value: 1}]
      - {expr: *firing, eval_time: 25m}
    alert_rule_test:
      - alertname: MapperdCriticalProblem
        eval_time: 20m
        exp_alerts:
          - exp_labels: {cluster: c, kind: no-master, severity: critical}
            exp_annotations:
              summary: "Cluster c has a critical problem: no-master."
              description: Run `mapctl status` on each candidate, which says what to do.
