# Prometheus alert rules. alerts.md, which is among the packages' documents, says what to do about each.
groups:
  - name: coreward
    rules:
      - alert: CorewardServiceSilent
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?coreward.prom"} > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The coreward service has written no metrics for five minutes.
          runbook: alerts.md#corewardservicesilent
      - alert: CorewardNotInSync
        # The figures of a service that makes no passes are not believed.
        expr: coreward_in_sync == 0 or time() - coreward_last_pass_timestamp_seconds > 180
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The cgroups or the quiet CPUs do not match the plan.
          runbook: alerts.md#corewardnotinsync
      - alert: CorewardConfigBroken
        expr: coreward_config_valid == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A configuration file cannot be used, and a reboot would end the last good settings.
          runbook: alerts.md#corewardconfigbroken
      - alert: CorewardFight
        expr: coreward_contested == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Another program keeps changing {{ $labels.file }} of {{ $labels.cgroup }} back.
          runbook: alerts.md#corewardfight
      - alert: CorewardPlacementInactive
        expr: >-
          coreward_placement_active == 0
          or (coreward_placement_active and time() - coreward_last_pass_timestamp_seconds > 180)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: New containers start without CPUs of their own.
          runbook: alerts.md#corewardplacementinactive
      - alert: CorewardUnplacedStarts
        # The timestamp tells when the counter is new or has started over, and the counter when the node's clock is wrong.
        expr: >-
          time() - (coreward_last_unplaced_start_timestamp_seconds > 0) < 900
          or increase(coreward_unplaced_starts_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Containers started while coreward was away, and were pinned late.
          runbook: alerts.md#corewardunplacedstarts
      - alert: CorewardContainerRefused
        expr: coreward_refused_containers > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A container cannot have its CPUs, and its pod waits on this node.
          runbook: alerts.md#corewardcontainerrefused
      - alert: CorewardReservedOverloaded
        expr: >-
          coreward_infrastructure_request_millicores
          > ignoring (pool) 1000 * coreward_pool_cpus{pool="reserved"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Infrastructure pods request more than the reserved CPUs have.
          runbook: alerts.md#corewardreservedoverloaded
      - alert: CorewardHostOverReservation
        expr: coreward_host_used > (coreward_host_reserved > 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The host uses more {{ $labels.resource }} than is reserved for it.
          runbook: alerts.md#corewardhostoverreservation
      - alert: CorewardDaemonsWaitForMemory
        expr: rate(coreward_host_stalled_seconds_total{resource="memory"}[5m]) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The daemons in {{ $labels.cgroup }} stand still for lack of memory.
          runbook: alerts.md#corewarddaemonswaitformemory
      - alert: CorewardDaemonsWaitForCpu
        expr: rate(coreward_host_stalled_seconds_total{resource="cpu"}[5m]) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The daemons in {{ $labels.cgroup }} wait for a CPU.
          runbook: alerts.md#corewarddaemonswaitforcpu
      - alert: CorewardDoctorSilent
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?doctor.prom"} > 1200
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The findings of coreward doctor are more than twenty minutes old.
          runbook: alerts.md#corewarddoctorsilent
      - alert: CorewardDoctorError
        expr: coreward_finding{severity="error"} > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: coreward doctor has found {{ $labels.id }}.
          runbook: alerts.md#corewarddoctorerror
      - alert: CorewardDoctorWarning
        expr: coreward_finding{severity="warning"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: coreward doctor has found {{ $labels.id }}.
          runbook: alerts.md#corewarddoctorwarning
