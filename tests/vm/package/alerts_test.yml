# For `promtool test rules`. In each case the node "bad" alerts once its time is up, and the node "good" never does.
rule_files: [monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: node_textfile_mtime_seconds{instance="bad",file="/run/coreward/coreward.prom"}
        values: 0x90
      - series: node_textfile_mtime_seconds{instance="good",file="/run/coreward/coreward.prom"}
        values: 0+60x90
    alert_rule_test:
      - {alertname: CorewardServiceSilent, eval_time: 9m}
      - alertname: CorewardServiceSilent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, file: /run/coreward/coreward.prom}
            exp_annotations:
              summary: The coreward service has written no metrics for five minutes.
              runbook: alerts.md#corewardservicesilent
  - interval: 1m
    input_series:
      - series: coreward_in_sync{instance="bad"}
        values: 0x90
      - series: coreward_in_sync{instance="good"}
        values: 0x5 1x84
    alert_rule_test:
      - {alertname: CorewardNotInSync, eval_time: 9m}
      - alertname: CorewardNotInSync
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The cgroups or the quiet CPUs do not match the plan.
              runbook: alerts.md#corewardnotinsync
  - interval: 1m
    input_series:
      - series: coreward_config_valid{instance="bad"}
        values: 0x90
      - series: coreward_config_valid{instance="good"}
        values: 1x90
    alert_rule_test:
      - {alertname: CorewardConfigBroken, eval_time: 4m}
      - alertname: CorewardConfigBroken
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A configuration file cannot be used, and a reboot would end the last good settings.
              runbook: alerts.md#corewardconfigbroken
  - interval: 1m
    input_series:
      - series: coreward_contested{instance="bad",cgroup="/kubepods.slice",file="pids.max"}
        values: 1x90
      - series: coreward_contested{instance="good",cgroup="/kubepods.slice",file="pids.max"}
        values: 1x3 stale
    alert_rule_test:
      - {alertname: CorewardFight, eval_time: 9m}
      - alertname: CorewardFight
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, cgroup: /kubepods.slice, file: pids.max}
            exp_annotations:
              summary: Another program keeps changing pids.max of /kubepods.slice back.
              runbook: alerts.md#corewardfight
  - interval: 1m
    input_series:
      - series: coreward_placement_active{instance="bad"}
        values: 0x90
      - series: coreward_placement_active{instance="good"}
        values: 0 1x89
    alert_rule_test:
      - {alertname: CorewardPlacementInactive, eval_time: 1m}
      - alertname: CorewardPlacementInactive
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: New containers start without CPUs of their own.
              runbook: alerts.md#corewardplacementinactive
  - interval: 1m
    input_series:
      - series: coreward_unplaced_starts_total{instance="bad"}
        values: 3x5 4x84
      - series: coreward_unplaced_starts_total{instance="good"}
        values: 3x90
    alert_rule_test:
      - {alertname: CorewardUnplacedStarts, eval_time: 5m}
      - alertname: CorewardUnplacedStarts
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: Containers started while coreward was away, and were pinned late.
              runbook: alerts.md#corewardunplacedstarts
  # An unplaced start that the counter does not show. On "new" the series begins at 1, and on "lost" it starts over at
  # its old value. "good" only restarts, long after its last one.
  - interval: 1m
    input_series:
      - series: coreward_unplaced_starts_total{instance="new"}
        values: _x30 1x59
      - series: coreward_last_unplaced_start_timestamp_seconds{instance="new"}
        values: _x30 1790x59
      - series: coreward_unplaced_starts_total{instance="lost"}
        values: 1x90
      - series: coreward_last_unplaced_start_timestamp_seconds{instance="lost"}
        values: 1x29 1790x60
      - series: coreward_unplaced_starts_total{instance="good"}
        values: 1x28 stale 1x60
      - series: coreward_last_unplaced_start_timestamp_seconds{instance="good"}
        values: 1x28 stale 1x60
    alert_rule_test:
      - {alertname: CorewardUnplacedStarts, eval_time: 29m}
      - alertname: CorewardUnplacedStarts
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: new, severity: warning}
            exp_annotations: &unplaced
              summary: Containers started while coreward was away, and were pinned late.
              runbook: alerts.md#corewardunplacedstarts
          - exp_labels: {instance: lost, severity: warning}
            exp_annotations: *unplaced
      - {alertname: CorewardUnplacedStarts, eval_time: 46m}
  # Both "bad" and "static" freeze with healthy figures. A scrape of "good" falls into each of two planned restarts.
  - interval: 1m
    input_series:
      - series: coreward_in_sync{instance="bad"}
        values: 1x90
      - series: coreward_placement_active{instance="bad"}
        values: 1x90
      - series: coreward_last_pass_timestamp_seconds{instance="bad"}
        values: 0x90
      - series: coreward_in_sync{instance="static"}
        values: 1x90
      - series: coreward_last_pass_timestamp_seconds{instance="static"}
        values: 0x90
      - series: coreward_in_sync{instance="good"}
        values: 1x6 0 1x6 0 1x70
      - series: coreward_placement_active{instance="good"}
        values: 1x6 0 1x6 0 1x70
      - series: coreward_last_pass_timestamp_seconds{instance="good"}
        values: 0+60x90
    alert_rule_test:
      - {alertname: CorewardPlacementInactive, eval_time: 5m}
      - alertname: CorewardPlacementInactive
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: New containers start without CPUs of their own.
              runbook: alerts.md#corewardplacementinactive
      - alertname: CorewardNotInSync
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: &drift
              summary: The cgroups or the quiet CPUs do not match the plan.
              runbook: alerts.md#corewardnotinsync
          - exp_labels: {instance: static, severity: warning}
            exp_annotations: *drift
  - interval: 1m
    input_series:
      - series: coreward_refused_containers{instance="bad"}
        values: 2x90
      - series: coreward_refused_containers{instance="good"}
        values: 1 0x89
    alert_rule_test:
      - {alertname: CorewardContainerRefused, eval_time: 4m}
      - alertname: CorewardContainerRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: A container cannot have its CPUs, and its pod waits on this node.
              runbook: alerts.md#corewardcontainerrefused
  - interval: 1m
    input_series:
      - series: coreward_infrastructure_request_millicores{instance="bad"}
        values: 2100x90
      - series: coreward_infrastructure_request_millicores{instance="good"}
        values: 2000x90
      - series: coreward_pool_cpus{instance="bad",pool="reserved"}
        values: 2x90
      - series: coreward_pool_cpus{instance="good",pool="reserved"}
        values: 2x90
      - series: coreward_pool_cpus{instance="bad",pool="shared"}
        values: 1x90
      - series: coreward_pool_cpus{instance="good",pool="shared"}
        values: 1x90
    alert_rule_test:
      - {alertname: CorewardReservedOverloaded, eval_time: 29m}
      - alertname: CorewardReservedOverloaded
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: Infrastructure pods request more than the reserved CPUs have.
              runbook: alerts.md#corewardreservedoverloaded
  - interval: 1m
    input_series:
      - series: coreward_finding{instance="bad",id="drift",severity="error"}
        values: 1x90
      - series: coreward_finding{instance="good",id="drift",severity="ignored"}
        values: 1x90
    alert_rule_test:
      - {alertname: CorewardDoctorError, eval_time: 9m}
      - alertname: CorewardDoctorError
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, id: drift}
            exp_annotations:
              summary: coreward doctor has found drift.
              runbook: alerts.md#corewarddoctorerror
  - interval: 1m
    input_series:
      - series: coreward_finding{instance="bad",id="intruder",severity="warning"}
        values: 1x90
      - series: coreward_finding{instance="good",id="intruder",severity="info"}
        values: 1x90
    alert_rule_test:
      - {alertname: CorewardDoctorWarning, eval_time: 59m}
      - alertname: CorewardDoctorWarning
        eval_time: 61m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, id: intruder}
            exp_annotations:
              summary: coreward doctor has found intruder.
              runbook: alerts.md#corewarddoctorwarning
  - interval: 1m
    input_series:
      - series: node_textfile_mtime_seconds{instance="bad",file="/run/coreward/doctor.prom"}
        values: 0x90
      - series: node_textfile_mtime_seconds{instance="good",file="/run/coreward/doctor.prom"}
        values: 0+60x90
    alert_rule_test:
      - {alertname: CorewardDoctorSilent, eval_time: 24m}
      - alertname: CorewardDoctorSilent
        eval_time: 27m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, file: /run/coreward/doctor.prom}
            exp_annotations:
              summary: The findings of coreward doctor are more than twenty minutes old.
              runbook: alerts.md#corewarddoctorsilent
  - interval: 1m
    input_series:
      - {series: 'coreward_host_used{instance="bad",resource="memory"}', values: 900x40}
      - {series: 'coreward_host_reserved{instance="bad",resource="memory"}', values: 500x40}
      - {series: 'coreward_host_used{instance="good",resource="memory"}', values: 400x40}
      - {series: 'coreward_host_reserved{instance="good",resource="memory"}', values: 500x40}
      - {series: 'coreward_host_used{instance="good",resource="cpu"}', values: 100x40}
      - {series: 'coreward_host_reserved{instance="good",resource="cpu"}', values: 0x40}
    alert_rule_test:
      - {alertname: CorewardHostOverReservation, eval_time: 29m}
      - alertname: CorewardHostOverReservation
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, resource: memory}
            exp_annotations:
              summary: The host uses more memory than is reserved for it.
              runbook: alerts.md#corewardhostoverreservation
  - interval: 1m
    input_series:
      - series: coreward_host_stalled_seconds_total{instance="bad",cgroup="/system.slice",resource="memory"}
        values: 0+6x30
      - series: coreward_host_stalled_seconds_total{instance="bad",cgroup="/system.slice",resource="cpu"}
        values: 0+30x30
      - series: coreward_host_stalled_seconds_total{instance="good",cgroup="/system.slice",resource="memory"}
        values: 0+1x30
      - series: coreward_host_stalled_seconds_total{instance="good",cgroup="/system.slice",resource="cpu"}
        values: 0+6x30
    alert_rule_test:
      - {alertname: CorewardDaemonsWaitForMemory, eval_time: 5m}
      - alertname: CorewardDaemonsWaitForMemory
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical, cgroup: /system.slice, resource: memory}
            exp_annotations:
              summary: The daemons in /system.slice stand still for lack of memory.
              runbook: alerts.md#corewarddaemonswaitformemory
      - {alertname: CorewardDaemonsWaitForCpu, eval_time: 15m}
      - alertname: CorewardDaemonsWaitForCpu
        eval_time: 21m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning, cgroup: /system.slice, resource: cpu}
            exp_annotations:
              summary: The daemons in /system.slice wait for a CPU.
              runbook: alerts.md#corewarddaemonswaitforcpu
