# Only `critical` should wake someone. Every selector names the job, which the chart replaces with
# its release's. Every target needs the label `component`.
groups:
  - name: oncopinion-service
    rules:
      - alert: OncopinionServiceDown
        # A pod that is deleted or cannot be scheduled is no target at all.
        expr: |
          max by (job, component) (max_over_time(up{job="oncopinion"}[1d]))
          unless max by (job, component) (up{job="oncopinion"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.component }} is running."
          remedy: Read its pods' events and last log lines, which name a wrong setting or a missing file.

      - alert: OncopinionNotScraped
        expr: absent(up{job="oncopinion"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Prometheus has no target, so no other alert can fire.
          remedy: Check that pods run, and that your Prometheus selects the PodMonitor's labels.

      - alert: OncopinionCallsFailing
        # Bad input is the caller's fault, and a few failures on a quiet night are not a rate.
        expr: |
          sum by (job) (increase(oncopinion_rpc_seconds_count{job="oncopinion", service="gateway", code=~"UNAVAILABLE|INTERNAL|UNKNOWN|DEADLINE_EXCEEDED"}[10m])) >= 5
          > 0.1 * sum by (job) (increase(oncopinion_rpc_seconds_count{job="oncopinion", service="gateway"}[10m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 10% of the gateway's calls fail.
          remedy: Find the failing service on the dashboard; for the registry, check PostgreSQL's health and disk.

      - alert: OncopinionIntegrityFailure
        # The first failure makes the series, and so shows no increase.
        expr: |
          sum by (job) (
            increase(oncopinion_rpc_seconds_count{job="oncopinion", code="DATA_LOSS"}[30m]) > 0
            or (
              oncopinion_rpc_seconds_count{job="oncopinion", code="DATA_LOSS"} > 0
              unless oncopinion_rpc_seconds_count{job="oncopinion", code="DATA_LOSS"} offset 30m
            )
            or increase(oncopinion_assessments_total{job="oncopinion", reason="INTEGRITY"}[30m]) > 0
            or (
              oncopinion_assessments_total{job="oncopinion", reason="INTEGRITY"} > 0
              unless oncopinion_assessments_total{job="oncopinion", reason="INTEGRITY"} offset 30m
            )
          )
        labels: {severity: critical}
        annotations:
          summary: A stored record, bundle or image has been changed.
          remedy: Run `oncopinion audit verify` with your checkpoints, and keep the database as it is for inquiry.

      - alert: OncopinionReplicaRestarting
        expr: max by (job, component) (changes(process_start_time_seconds{job="oncopinion"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "A replica of {{ $labels.component }} has restarted three times in an hour."
          remedy: If it was killed for memory, raise its limit or lower `load.max_mebibytes`.

      - alert: OncopinionShedding
        expr: sum by (job, service, reason) (rate(oncopinion_shed_total{job="oncopinion"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} keeps refusing calls at its limit of {{ $labels.reason }}."
          remedy: For `rate`, slow the caller or raise `load.calls_per_second`; for any other reason, add replicas.

      - alert: OncopinionSlow
        expr: |
          histogram_quantile(0.95, sum by (job, le) (rate(oncopinion_rpc_seconds_bucket{job="oncopinion", service="gateway", method="Ask", code="OK"}[10m]))) > 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of opinions take more than 5 seconds.
          remedy: Find the slow service on the dashboard or in a trace, and give it more replicas or CPU.

      - alert: OncopinionAuditSlow
        expr: |
          histogram_quantile(0.95, sum by (job, le) (rate(oncopinion_audit_lag_seconds_bucket{job="oncopinion"}[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of opinions wait more than a second for their audit record.
          remedy: Check PostgreSQL's disk latency and locks; more registry replicas do not help.

      - alert: OncopinionBackgroundFailing
        expr: max by (job, task) (oncopinion_background_failing{job="oncopinion"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A periodic task has failed for an hour: {{ $labels.task }}."
          remedy: The log names the cause, often MLflow or S3; the task catches up by itself once that is mended.

      - alert: OncopinionCertificateExpiring
        expr: |
          min by (job, component, use) (oncopinion_certificate_expiry_timestamp_seconds{job="oncopinion"}) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.use }} certificate of {{ $labels.component }} ends within 14 days."
          remedy: Renew its Secret; if that is done, the pod's log says why the new one was not taken.

      - alert: OncopinionCertificateAlmostExpired
        expr: |
          min by (job, component, use) (oncopinion_certificate_expiry_timestamp_seconds{job="oncopinion"}) - time() < 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.use }} certificate of {{ $labels.component }} ends within a day."
          remedy: Renew its Secret now, since every call fails once it has ended; no restart is needed.

  - name: oncopinion-models
    rules:
      - alert: OncopinionNoModel
        expr: |
          max by (job) (oncopinion_model_load_failures{job="oncopinion"})
          unless max by (job) (oncopinion_model_loaded{job="oncopinion"} == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No model is in service, so no case gets an answer.
          remedy: Approve and promote a version, or after a recall, run `oncopinion model rollback`.

      - alert: OncopinionModelDoesNotLoad
        expr: max by (job) (oncopinion_model_load_failures{job="oncopinion"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A deployed version does not load; if it is a champion, new inference replicas cannot start.
          remedy: "`oncopinion model list` says why; run `oncopinion model rollback` unless that is quickly mended."

      - alert: OncopinionModelFailing
        expr: |
          sum by (job, model, version) (increase(oncopinion_assessments_total{job="oncopinion", outcome="failed"}[1h])) >= 3
          > 0.01 * sum by (job, model, version) (increase(oncopinion_assessments_total{job="oncopinion"}[1h]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} version {{ $labels.version }} fails on over 1% of its cases."
          remedy: Read the causes in the gateway's log and any incidents in inference's, and roll back if they began with this version.

      - alert: OncopinionModelAbstaining
        expr: |
          sum by (job, model, version) (increase(oncopinion_assessments_total{job="oncopinion", outcome="abstained"}[1d])) >= 20
          > 0.5 * sum by (job, model, version) (increase(oncopinion_assessments_total{job="oncopinion"}[1d]))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} version {{ $labels.version }} abstains on most cases."
          remedy: See the reasons on the dashboard; a changed assay or export is the usual cause.

      - alert: OncopinionModelDrifting
        expr: max by (job, model, version, signal) (oncopinion_model_drifting{job="oncopinion"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The cases of {{ $labels.model }} version {{ $labels.version }} differ from its reference: {{ $labels.signal }}."
          remedy: Run `oncopinion model monitor`, and validate the version on patients like the new ones.

      - alert: OncopinionModelDegraded
        expr: max by (job, model, version) (oncopinion_model_degraded{job="oncopinion"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Confirmed outcomes show {{ $labels.model }} version {{ $labels.version }} doing worse than expected."
          remedy: Run `oncopinion model monitor`, and have an approver decide on a rollback or a recall.
