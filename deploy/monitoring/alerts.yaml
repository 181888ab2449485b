# Prometheus rules for zonewise. docs/runbook.md has an entry for each alert.
# Traffic that crosses zones is not an alert: during an outage that is what should happen.
groups:
- name: zonewise
  rules:
  # Every replica sees the same endpoints, but only its own proxies' requests.
  - record: job_backend_zone:zonewise_ready_endpoints:max
    expr: |
      max by (job, backend, zone) (
        zonewise_ready_endpoints unless on (job, instance, backend) zonewise_backend_unused
      )
  - record: job_backend:zonewise_requests:rate2m
    expr: sum by (job, backend) (rate(zonewise_requests_total[2m]))
  - record: job_backend:zonewise_request_errors:rate2m
    expr: sum by (job, backend) (rate(zonewise_request_errors_total[2m]))
  - record: job_backend_zone:zonewise_requests_per_endpoint:rate2m
    expr: |
      sum by (job, backend, zone) (
        label_replace(rate(zonewise_requests_total[2m]), "zone", "$1", "destination_zone", "(.*)")
      )
      / (job_backend_zone:zonewise_ready_endpoints:max > 0)

  - alert: ZonewiseBackendEmpty
    expr: |
      max by (job, backend) (
        zonewise_backend_tier{tier=~"empty|terminating"}
        unless on (job, instance, backend) zonewise_backend_unused
      )
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "Proxies have no ready endpoint for {{ $labels.backend }}, and no backup."

  # A route that its Gateway never took is its author's to mend, and has no clients to lose.
  - alert: ZonewiseRouteFailing
    expr: max by (job, gateway, route, cause) (zonewise_route_failing{cause=~"rule|listener"})
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: >-
        {{ $labels.route }} on {{ $labels.gateway }} fails requests,
        since a {{ $labels.cause }} cannot be served.

  - alert: ZonewiseRouteClosed
    expr: max by (job, gateway, route) (zonewise_route_failing{cause="closed"})
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: >-
        {{ $labels.route }} on {{ $labels.gateway }} denies requests,
        since the policy that guards it cannot be enforced.

  - alert: ZonewiseFileInvalid
    expr: zonewise_file_invalid
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} serves no new routes until {{ $labels.file }} is mended."

  - alert: ZonewiseRoutesWithheld
    expr: count by (job, instance) (zonewise_route_failing{cause="withheld"})
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} sends no listeners or routes, since a policy is unreadable."

  # The value of the next two is the part of the zone's traffic that has moved, or would.
  - alert: ZonewiseZoneDrained
    expr: max by (job, zone, backend, by, evidence) (zonewise_zone_drain_ratio{mode="enforced"})
    for: 1m
    labels: {severity: '{{ if $labels.backend }}warning{{ else }}info{{ end }}'}
    annotations:
      summary: >-
        {{ $labels.zone }} is drained {{ $value | humanizePercentage }}
        {{- with $labels.backend }} for {{ . }}{{ end }} by {{ $labels.by }} until
        {{ if $labels.backend }}it recovers{{ else }}
        {{- with printf "max(zonewise_zone_drain_end_timestamp_seconds{job=%q, by=%q})" $labels.job $labels.by | query }}
        {{- . | first | value | humanizeTimestamp }}{{ end }}{{ end }}.
        Evidence: {{ or $labels.evidence "none given" }}.

  - alert: ZonewiseZoneSick
    expr: max by (job, zone, backend, evidence) (zonewise_zone_drain_ratio{mode="observed"})
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: >-
        {{ $labels.zone }} would be drained for {{ $labels.backend }} until it recovers,
        but autoDrain only observes. Evidence: {{ $labels.evidence }}.

  # A zone where the backend has not run lately is not an outage.
  - alert: ZonewiseZoneWithoutEndpoints
    expr: |
      job_backend_zone:zonewise_ready_endpoints:max{zone!=""} == 0
      and max_over_time(job_backend_zone:zonewise_ready_endpoints:max[6h]) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.backend }} has lost every ready endpoint in {{ $labels.zone }}."

  # Past the stated capacity, with 5% for noise. With none stated, twice the mean and 5 a second.
  - alert: ZonewiseLocalPoolSaturated
    expr: |
      job_backend_zone:zonewise_requests_per_endpoint:rate2m
      > on (job, backend) group_left () (
        1.05 * min by (job, backend) (zonewise_max_requests_per_endpoint)
        or clamp_min(
          2 * job_backend:zonewise_requests:rate2m
            / sum by (job, backend) (job_backend_zone:zonewise_ready_endpoints:max),
          5
        )
      )
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: >-
        Each endpoint of {{ $labels.backend }} in {{ $labels.zone }} gets
        {{ $value | printf "%.0f" }} requests a second.

  # Either we put a backup first, or the proxies' health checks moved traffic to one.
  - alert: ZonewiseBackupInUse
    expr: |
      max by (job, backend) (
        zonewise_backend_tier{tier="backup"}
        unless on (job, instance, backend) zonewise_backend_unused
      )
      or (job_backend:zonewise_requests:rate2m > 0.1 and on (job, backend) zonewise_backend_standby)
    for: 3m
    labels: {severity: warning}
    annotations:
      summary: "Traffic has failed over from or to {{ $labels.backend }}."

  # A refused connection is an error and no request, so the errors can outnumber the requests.
  - alert: ZonewiseErrorsRising
    expr: |
      job_backend:zonewise_request_errors:rate2m
        / (
          (
            job_backend:zonewise_request_errors:rate2m > job_backend:zonewise_requests:rate2m
            or job_backend:zonewise_requests:rate2m
          ) > 1
        )
      > 0.05
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.backend }} fail."

  - alert: ZonewiseClientsFailing
    expr: |
      sum by (job, backend) (rate(zonewise_client_failures_total{backend!=""}[2m]))
        / (sum by (job, backend) (rate(zonewise_client_requests_total[2m])) > 0.1)
      > 0.05
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the clients of {{ $labels.backend }} fail."

  - alert: ZonewiseSourceStale
    expr: zonewise_source_staleness_seconds > 120
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} serves old data from its {{ $labels.source }} source."

  - alert: ZonewiseUpdatesRejected
    expr: |
      sum by (job) (zonewise_proxies{state="rejected"}) > 0
      or sum by (job) (increase(zonewise_rejections_total[10m])) > 0
    labels: {severity: warning}
    annotations:
      summary: "Proxies have rejected an update, and may be running an older configuration."

  - alert: ZonewiseProxyStuck
    expr: sum by (job) (zonewise_proxies_stuck) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "Proxies that do not answer updates, and so route by old endpoints: {{ $value }}."

  - alert: ZonewiseProxyReconnecting
    expr: max by (job) (zonewise_proxies_reconnecting) > 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "Proxies that keep reconnecting without an ACK, and so get no updates: {{ $value }}."

  - alert: ZonewiseComputationFailing
    expr: |
      zonewise_computations_failing > 0
      or increase(zonewise_computation_failures_total[10m]) > 0
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.instance }} failed to compute something, and may serve an old result."

  - alert: ZonewiseAbsent
    expr: absent(zonewise_cache_entries)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "No zonewise server answers scrapes, so the other alerts cannot fire."
