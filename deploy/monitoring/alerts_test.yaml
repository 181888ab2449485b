# promtool test rules deploy/monitoring/alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: a zone outage alerts on the zone, and not on the traffic that crosses zones
  interval: 1m
  input_series:
  - {series: 'zonewise_cache_entries', values: 1x30}
  - {series: 'zonewise_ready_endpoints{backend="web", zone="a"}', values: 4x9 0x20}
  - {series: 'zonewise_ready_endpoints{backend="web", zone="b"}', values: 4x30}
  - {series: 'zonewise_ready_endpoints{backend="web", zone="never-ran-here"}', values: 0x30}
  - {series: 'zonewise_backend_tier{backend="web", zone="a", tier="widened"}', values: _x10 1x20}
  - series: 'zonewise_requests_total{backend="web", source_zone="a", destination_zone="b"}'
    values: 0x9 6000+6000x20
  - series: 'zonewise_requests_total{backend="web", source_zone="b", destination_zone="b"}'
    values: 0+6000x30
  - {series: 'zonewise_ready_endpoints{backend="idle", zone="a"}', values: 1x9 0x20}
  - {series: 'zonewise_backend_tier{backend="idle", zone="a", tier="empty"}', values: _x10 1x20}
  - {series: 'zonewise_backend_unused{backend="idle"}', values: 1x30}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: []}
  - expr: count by (alertname) (ALERTS)
    eval_time: 25m
    exp_samples: [{labels: '{alertname="ZonewiseZoneWithoutEndpoints"}', value: 1}]
  alert_rule_test:
  - alertname: ZonewiseZoneWithoutEndpoints
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: warning, backend: web, zone: a}
      exp_annotations: {summary: web has lost every ready endpoint in a.}

- name: an empty backend alerts once, however many zones and replicas see it
  interval: 1m
  input_series:
  - {series: 'zonewise_backend_tier{instance="1", backend="web", zone="a", tier="empty"}', values: 1x9}
  - {series: 'zonewise_backend_tier{instance="2", backend="web", zone="b", tier="empty"}', values: 1x9}
  - {series: 'zonewise_backend_unused{instance="2", backend="web"}', values: 1x9}
  alert_rule_test:
  - {alertname: ZonewiseBackendEmpty, eval_time: 1m}
  - alertname: ZonewiseBackendEmpty
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: critical, backend: web}
      exp_annotations: {summary: "Proxies have no ready endpoint for web, and no backup."}

- name: a pool is saturated past its capacity, or with none stated far above the mean
  interval: 1m
  input_series:
  # Two replicas each hear of 30 requests a second on the one pod in a.
  - {series: 'zonewise_ready_endpoints{instance="1", backend="thin", zone="a"}', values: 1x15}
  - {series: 'zonewise_ready_endpoints{instance="2", backend="thin", zone="a"}', values: 1x15}
  - {series: 'zonewise_ready_endpoints{instance="1", backend="thin", zone="b"}', values: 5x15}
  - {series: 'zonewise_requests_total{instance="1", backend="thin", destination_zone="a"}', values: 0+1800x15}
  - {series: 'zonewise_requests_total{instance="2", backend="thin", destination_zone="a"}', values: 0+1800x15}
  - {series: 'zonewise_requests_total{instance="1", backend="thin", destination_zone="b"}', values: 0+3600x15}
  # As uneven, but at 1 request a second.
  - {series: 'zonewise_ready_endpoints{backend="quiet", zone="a"}', values: 1x15}
  - {series: 'zonewise_ready_endpoints{backend="quiet", zone="b"}', values: 5x15}
  - {series: 'zonewise_requests_total{backend="quiet", destination_zone="a"}', values: 0+60x15}
  # As uneven, but filled only to its capacity.
  - {series: 'zonewise_ready_endpoints{backend="roomy", zone="a"}', values: 1x15}
  - {series: 'zonewise_ready_endpoints{backend="roomy", zone="b"}', values: 5x15}
  - {series: 'zonewise_requests_total{backend="roomy", destination_zone="a"}', values: 0+6000x15}
  - {series: 'zonewise_max_requests_per_endpoint{backend="roomy"}', values: 100x15}
  # Even, but past its capacity.
  - {series: 'zonewise_ready_endpoints{backend="full", zone="a"}', values: 2x15}
  - {series: 'zonewise_requests_total{backend="full", destination_zone="a"}', values: 0+18000x15}
  - {series: 'zonewise_max_requests_per_endpoint{backend="full"}', values: 100x15}
  alert_rule_test:
  - alertname: ZonewiseLocalPoolSaturated
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: warning, backend: thin, zone: a}
      exp_annotations: {summary: Each endpoint of thin in a gets 60 requests a second.}
    - exp_labels: {severity: warning, backend: full, zone: a}
      exp_annotations: {summary: Each endpoint of full in a gets 150 requests a second.}

- name: a backup alerts whether we or the proxies chose it
  interval: 1m
  input_series:
  - {series: 'zonewise_backend_tier{backend="web", zone="a", tier="backup"}', values: 1x9}
  - {series: 'zonewise_backend_tier{backend="api", zone="a", tier="preferred"}', values: 1x9}
  - {series: 'zonewise_requests_total{backend="api"}', values: 0+600x9}
  - {series: 'zonewise_requests_total{backend="api-dr"}', values: 0+600x9}
  - {series: 'zonewise_backend_standby{backend="api-dr"}', values: 1x9}
  - {series: 'zonewise_requests_total{backend="cart-dr"}', values: 50x9}
  - {series: 'zonewise_backend_standby{backend="cart-dr"}', values: 1x9}
  alert_rule_test:
  - alertname: ZonewiseBackupInUse
    eval_time: 6m
    exp_alerts:
    - exp_labels: {severity: warning, backend: web}
      exp_annotations: {summary: Traffic has failed over from or to web.}
    - exp_labels: {severity: warning, backend: api-dr}
      exp_annotations: {summary: Traffic has failed over from or to api-dr.}

- name: errors alert above one in twenty, unless there is hardly any traffic
  interval: 1m
  input_series:
  - {series: 'zonewise_requests_total{backend="web"}', values: 0+6000x15}
  - {series: 'zonewise_request_errors_total{backend="web"}', values: 0+600x15}
  - {series: 'zonewise_requests_total{backend="api"}', values: 0+6000x15}
  - {series: 'zonewise_request_errors_total{backend="api"}', values: 0+60x15}
  - {series: 'zonewise_requests_total{backend="quiet"}', values: 0+2x15}
  - {series: 'zonewise_request_errors_total{backend="quiet"}', values: 0+1x15}
  alert_rule_test:
  - alertname: ZonewiseErrorsRising
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: critical, backend: web}
      exp_annotations: {summary: 10% of the requests to web fail.}

- name: failing clients alert, also of a TCP backend, which has no errors in load reports
  interval: 1m
  input_series:
  - {series: 'zonewise_client_requests_total{backend="db"}', values: 0+60x15}
  - {series: 'zonewise_client_failures_total{backend="db"}', values: 0+60x15}
  - {series: 'zonewise_client_requests_total{backend="web"}', values: 0+6000x15}
  - {series: 'zonewise_client_failures_total{backend="web"}', values: 0+60x15}
  alert_rule_test:
  - alertname: ZonewiseClientsFailing
    eval_time: 10m
    exp_alerts:
    - exp_labels: {severity: critical, backend: db}
      exp_annotations: {summary: 100% of the clients of db fail.}

- name: a source alerts after two stale minutes
  interval: 1m
  input_series:
  - {series: 'zonewise_source_staleness_seconds{instance="one", source="kubernetes"}', values: 0+60x5}
  alert_rule_test:
  - {alertname: ZonewiseSourceStale, eval_time: 2m}
  - alertname: ZonewiseSourceStale
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: warning, instance: one, source: kubernetes}
      exp_annotations: {summary: one serves old data from its kubernetes source.}

- name: a rejection alerts for ten minutes, and for as long as the proxy stays behind
  interval: 1m
  input_series:
  - {series: 'zonewise_rejections_total{job="recovered", type="lds"}', values: 0x4 1x25}
  - {series: 'zonewise_proxies{job="recovered", state="rejected"}', values: 0x30}
  - {series: 'zonewise_rejections_total{job="stuck", type="lds"}', values: 0x4 1x25}
  - {series: 'zonewise_proxies{job="stuck", state="rejected"}', values: 0x4 1x25}
  promql_expr_test:
  - expr: count(ALERTS{alertname="ZonewiseUpdatesRejected"})
    eval_time: 6m
    exp_samples: [{labels: '{}', value: 2}]
  alert_rule_test:
  - {alertname: ZonewiseUpdatesRejected, eval_time: 4m}
  - alertname: ZonewiseUpdatesRejected
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: warning, job: stuck}
      exp_annotations:
        summary: Proxies have rejected an update, and may be running an older configuration.

- name: silence alerts
  interval: 1m
  input_series:
  - {series: 'zonewise_cache_entries', values: 1x5 stale}
  alert_rule_test:
  - {alertname: ZonewiseAbsent, eval_time: 5m}
  - alertname: ZonewiseAbsent
    eval_time: 12m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No zonewise server answers scrapes, so the other alerts cannot fire."}

- name: a backend that refuses every connection has errors and no requests
  interval: 1m
  input_series:
  - {series: 'zonewise_requests_total{backend="web"}', values: 600x10}
  - {series: 'zonewise_request_errors_total{backend="web"}', values: 0+4800x10}
  alert_rule_test:
  - alertname: ZonewiseErrorsRising
    eval_time: 8m
    exp_alerts:
    - exp_labels: {severity: critical, backend: web}
      exp_annotations: {summary: 100% of the requests to web fail.}

- name: a route alerts once it fails or is closed, but not if it was never attached
  interval: 1m
  input_series:
  - {series: 'zonewise_route_failing{instance="1", gateway="edge", route="web", cause="rule"}', values: 1x5}
  - {series: 'zonewise_route_failing{instance="2", gateway="edge", route="web", cause="rule"}', values: 1x5}
  - {series: 'zonewise_route_failing{gateway="edge", route="admin", cause="closed"}', values: 1x5}
  - {series: 'zonewise_route_failing{gateway="edge", route="new", cause="detached"}', values: 1x5}
  alert_rule_test:
  - {alertname: ZonewiseRouteFailing, eval_time: 1m}
  - alertname: ZonewiseRouteFailing
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: critical, gateway: edge, route: web, cause: rule}
      exp_annotations: {summary: "web on edge fails requests, since a rule cannot be served."}
  - alertname: ZonewiseRouteClosed
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: critical, gateway: edge, route: admin}
      exp_annotations:
        summary: admin on edge denies requests, since the policy that guards it cannot be enforced.

- name: the alert for a file with an error names the file
  interval: 1m
  input_series:
  - {series: 'zonewise_file_invalid{instance="1", file="shop.yaml"}', values: 1x5}
  alert_rule_test:
  - alertname: ZonewiseFileInvalid
    eval_time: 2m
    exp_alerts:
    - exp_labels: {severity: critical, instance: "1", file: shop.yaml}
      exp_annotations: {summary: 1 serves no new routes until shop.yaml is mended.}

- name: a replica that withholds its routes alerts once for them all
  interval: 1m
  input_series:
  - {series: 'zonewise_route_failing{instance="1", route="web", cause="withheld"}', values: 1x5}
  - {series: 'zonewise_route_failing{instance="1", route="admin", cause="withheld"}', values: 1x5}
  alert_rule_test:
  - alertname: ZonewiseRoutesWithheld
    eval_time: 2m
    exp_alerts:
    - exp_labels: {severity: critical, instance: "1"}
      exp_annotations: {summary: "1 sends no listeners or routes, since a policy is unreadable."}

- name: a drain's alert says which zone, on what evidence, and until when
  interval: 1m
  input_series:
  - series: 'zonewise_zone_drain_ratio{job="z", zone="a", by="ZoneDrain a", mode="enforced", evidence="new switches"}'
    values: 1x5
  - series: 'zonewise_zone_drain_end_timestamp_seconds{job="z", zone="a", by="ZoneDrain a", mode="enforced", evidence="new switches"}'
    values: 1798804800x5
  - series: 'zonewise_zone_drain_ratio{job="z", zone="b", backend="web", by="autoDrain", mode="enforced", evidence="errors"}'
    values: 0.75 0.95x4
  - series: 'zonewise_zone_drain_ratio{job="z", zone="c", backend="cart", by="autoDrain", mode="observed", evidence="latency"}'
    values: 0.75x5
  alert_rule_test:
  - alertname: ZonewiseZoneDrained
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: info, job: z, zone: a, by: ZoneDrain a, evidence: new switches}
      exp_annotations:
        summary: "a is drained 100% by ZoneDrain a until 2027-01-01 12:00:00 +0000 UTC. Evidence: new switches."
    - exp_labels: {severity: warning, job: z, zone: b, backend: web, by: autoDrain, evidence: errors}
      exp_annotations:
        summary: "b is drained 95% for web by autoDrain until it recovers. Evidence: errors."
  - alertname: ZonewiseZoneSick
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: warning, job: z, zone: c, backend: cart, evidence: latency}
      exp_annotations:
        summary: "c would be drained for cart until it recovers, but autoDrain only observes. Evidence: latency."

- name: a proxy alerts once it has been stuck for a while
  interval: 1m
  input_series:
  - {series: 'zonewise_proxies_stuck', values: 1 0 2x8}
  alert_rule_test:
  - {alertname: ZonewiseProxyStuck, eval_time: 6m}
  - alertname: ZonewiseProxyStuck
    eval_time: 8m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "Proxies that do not answer updates, and so route by old endpoints: 2."}

- name: a proxy that loops over two replicas counts once
  interval: 1m
  input_series:
  - {series: 'zonewise_proxies_reconnecting{instance="1"}', values: 1 1 0 1x5}
  - {series: 'zonewise_proxies_reconnecting{instance="2"}', values: 0 0 0 1x5}
  alert_rule_test:
  - {alertname: ZonewiseProxyReconnecting, eval_time: 4m}
  - alertname: ZonewiseProxyReconnecting
    eval_time: 6m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "Proxies that keep reconnecting without an ACK, and so get no updates: 1."}

- name: a failed computation alerts while it lasts, and when it passed between two scrapes
  interval: 1m
  input_series:
  - {series: 'zonewise_computations_failing{instance="lasting"}', values: 1x30}
  - {series: 'zonewise_computation_failures_total{instance="lasting"}', values: 0 1x29}
  - {series: 'zonewise_computations_failing{instance="brief"}', values: 0x30}
  - {series: 'zonewise_computation_failures_total{instance="brief"}', values: 0 0 1x28}
  alert_rule_test:
  - alertname: ZonewiseComputationFailing
    eval_time: 3m
    exp_alerts:
    - exp_labels: {severity: critical, instance: lasting}
      exp_annotations: {summary: "lasting failed to compute something, and may serve an old result."}
    - exp_labels: {severity: critical, instance: brief}
      exp_annotations: {summary: "brief failed to compute something, and may serve an old result."}
  - alertname: ZonewiseComputationFailing
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: critical, instance: lasting}
      exp_annotations: {summary: "lasting failed to compute something, and may serve an old result."}
