# Prometheus alert rules for weir. WeirDown expects the scrape job to be called "weir".
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "weir at {{ $labels.instance }} does not answer."
      - alert: WeirStillLoading
        expr: weir_loaded == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "weir at {{ $labels.instance }} is still loading its data, and refuses lookups."
      - alert: WeirBehindItsGroup
        expr: weir_group_current == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "weir at {{ $labels.instance }} is cut off from its group, or still catching up."
          description: "It cannot say that an item is absent. `weir group status` shows every member."
      - alert: WeirMemoryNearLimit
        expr: weir_memory_used_bytes / weir_memory_max_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "weir at {{ $labels.instance }} uses {{ $value | humanizePercentage }} of maxmemory."
          description: At the limit no filter can be created, grow or be rebuilt.
      - alert: WeirSnapshotFailing
        expr: weir_snapshot_failing == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "weir at {{ $labels.instance }} cannot take a snapshot."
          description: The log keeps growing. Check the disk and the server's log.
      - alert: WeirRejectingConnections
        expr: increase(weir_connections_rejected_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "weir at {{ $labels.instance }} has reached --maxclients."
      - alert: WeirRebuildFailing
        expr: weir_filters_flagged{problem="rebuild-failing"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last rebuild of {{ $value }} filters at {{ $labels.instance }} failed."
          description: "`weir status --flagged` names them, with the errors."
      - alert: WeirRebuildOverdue
        expr: weir_filters_flagged{problem="rebuild-overdue"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The scheduled rebuild of {{ $value }} filters at {{ $labels.instance }} is more than an hour late."
          description: "`weir status --flagged` names them."
      - alert: WeirFilterMissedItems
        expr: weir_filters_flagged{problem="missed-items"} > 0
        labels: {severity: warning}
        annotations:
          summary: "The last rebuild of {{ $value }} filters at {{ $labels.instance }} found items that they lacked."
          description: "Those rows read as absent until then. Look for a writer that skips its adds. `weir status --flagged` names the filters."
      - alert: WeirFollowInDoubt
        expr: sum without (reason) (weir_follow_in_doubt) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} at {{ $labels.instance }} cannot be sure of its table, so unknown ids reach the database."
          description: "`weir status --flagged` says why."
      - alert: WeirSourcesDiffer
        expr: weir_filters_flagged{problem="sources-differ"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} and another member declare different sources for {{ $value }} filters."
          description: Give every member the same configuration file.
      - alert: WeirFilterFull
        expr: weir_filters_flagged{problem="full"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} fixed-size filters at {{ $labels.instance }} are full."
          description: "Adds to them fail or soon will. `weir status --flagged` names them."
      - alert: WeirFilterNotReady
        expr: weir_filters_flagged{problem=~"unbuilt|half-loaded"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} filters at {{ $labels.instance }} are {{ $labels.problem }}."
          description: "They reject no lookups. `weir status --flagged` names them."
      - alert: WeirFilterOutgrown
        expr: weir_filter_items > 3 * weir_filter_initial_capacity and weir_filter_items > 100000
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.filter }} at {{ $labels.instance }} holds over three times what it was created for."
          description: A rebuild makes it smaller and faster.
      - alert: WeirErrorRateHigh
        expr: >-
          weir_filter_estimated_error_ratio > 1.5 * weir_filter_configured_error_ratio
          and weir_filter_estimated_error_ratio < 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} at {{ $labels.instance }} passes {{ $value | humanizePercentage }} of absent items."
          description: That is more than was asked for. Rebuild it.
      - alert: WeirGuardMissedRows
        expr: increase(weir_guard_missed_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Readers found rows that {{ $labels.filter }} at {{ $labels.instance }} lacks."
          description: "Some writer does not add its ids. `weir verify` lists such rows, and a rebuild adds them."
      - alert: WeirGuardUntrusted
        expr: weir_guard_trusted == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.filter }} at {{ $labels.instance }} is not trusted, so unknown ids reach the database."
          description: Rebuild it.
