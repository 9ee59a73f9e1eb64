# For `promtool test rules`. Each check lists every alert that is firing at that time.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: A healthy site, with bad input, a lost replica and a short burst, is quiet
    interval: 1m
    input_series:
      - &up {series: 'up{job="oncopinion", component="gateway"}', values: 1x200}
      - series: 'up{job="oncopinion", component="gateway", instance="b"}'
        values: 1x5 0x200
      - series: 'oncopinion_rpc_seconds_count{job="oncopinion", service="gateway", code="OK"}'
        values: 0+100x200
      - series: 'oncopinion_rpc_seconds_count{job="oncopinion", service="gateway", code="INVALID_ARGUMENT"}'
        values: 0+100x200
      - series: 'oncopinion_rpc_seconds_count{job="oncopinion", service="gateway", code="UNAVAILABLE"}'
        values: 0+5x200
      - series: 'oncopinion_shed_total{job="oncopinion", service="gateway", reason="calls"}'
        values: 0x100 50x100
      - series: 'oncopinion_model_load_failures{job="oncopinion"}'
        values: 0x200
      - series: 'oncopinion_model_loaded{job="oncopinion", model="a"}'
        values: 1x200
      - series: 'process_start_time_seconds{job="oncopinion", component="gateway"}'
        values: 1x100 2x100
      - series: 'oncopinion_certificate_expiry_timestamp_seconds{job="oncopinion", use="service"}'
        values: 2592000x200
      - series: 'oncopinion_assessments_total{job="oncopinion", model="a", outcome="answered"}'
        values: 0+500x200
      - series: 'oncopinion_assessments_total{job="oncopinion", model="a", outcome="abstained"}'
        values: 0+100x200
      - series: 'oncopinion_assessments_total{job="oncopinion", model="a", outcome="failed"}'
        values: 0+1x200
      - series: 'oncopinion_model_drifting{job="oncopinion", model="a"}'
        values: 0x200
      - series: 'oncopinion_model_degraded{job="oncopinion", model="a"}'
        values: 0x200
      - series: 'oncopinion_background_failing{job="oncopinion", task="retention"}'
        values: 0x80 1x30 0x90
      - series: 'oncopinion_rpc_seconds_bucket{job="oncopinion", service="gateway", method="Ask", code="OK", le="5"}'
        values: 0+98x200
      - series: 'oncopinion_rpc_seconds_bucket{job="oncopinion", service="gateway", method="Ask", code="OK", le="30"}'
        values: 0+100x200
      - series: 'oncopinion_rpc_seconds_bucket{job="oncopinion", service="gateway", method="Ask", code="OK", le="+Inf"}'
        values: 0+100x200
      - series: 'oncopinion_audit_lag_seconds_bucket{job="oncopinion", le="1"}'
        values: 0+98x200
      - series: 'oncopinion_audit_lag_seconds_bucket{job="oncopinion", le="30"}'
        values: 0+100x200
      - series: 'oncopinion_audit_lag_seconds_bucket{job="oncopinion", le="+Inf"}'
        values: 0+100x200
    promql_expr_test:
      - expr: &firing sum without (job, severity, alertstate) (ALERTS{alertstate="firing"})
        eval_time: 103m
        exp_samples: []
      - expr: *firing
        eval_time: 3h
        exp_samples: []

  - name: A few failures or abstentions on a quiet night are not a rate
    interval: 1m
    input_series:
      - *up
      - series: 'oncopinion_rpc_seconds_count{job="oncopinion", service="gateway", code="UNAVAILABLE"}'
        values: 0+0.3x200
      - series: 'oncopinion_assessments_total{job="oncopinion", model="a", outcome="abstained"}'
        values: 0+0.05x200
      - series: 'oncopinion_assessments_total{job="oncopinion", model="b", outcome="failed"}'
        values: 0x150 1x50
    promql_expr_test:
      - expr: *firing
        eval_time: 3h
        exp_samples: []

  - name: A service whose pods are down, or gone
    interval: 1m
    input_series:
      - *up
      - series: 'up{job="oncopinion", component="intake"}'
        values: 1x9 0x60
      - series: 'up{job="oncopinion", component="registry"}'
        values: 1x9 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="OncopinionServiceDown", component="intake"}', value: 1}
          - {labels: '{alertname="OncopinionServiceDown", component="registry"}', value: 1}

  - name: No target
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="OncopinionNotScraped"}', value: 1}

  - name: One call in six fails
    interval: 1m
    input_series:
      - *up
      - series: 'oncopinion_rpc_seconds_count{job="oncopinion", service="gateway", code="OK"}'
        values: 0+10x60
      - series: 'oncopinion_rpc_seconds_count{job="oncopinion", service="gateway", code="UNAVAILABLE"}'
        values: 0+2x60
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="OncopinionCallsFailing"}', value: 1}

  - name: A single changed record fires at once, and so does a later one
    interval: 1m
    input_series:
      - *up
      - series: 'oncopinion_rpc_seconds_count{job="oncopinion", service="gateway", code="DATA_LOSS"}'
        values: _x10 1x70 2x20
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="OncopinionIntegrityFailure"}', value: 1}
      - expr: *firing
        eval_time: 60m
        exp_samples: []
      - expr: *firing
        eval_time: 85m
        exp_samples:
          - {labels: '{alertname="OncopinionIntegrityFailure"}', value: 1}

  - name: Overload
    interval: 1m
    input_series:
      - *up
      - series: 'process_start_time_seconds{job="oncopinion", component="intake"}'
        values: 1x9 2x9 3x9 4x60
      - series: 'oncopinion_shed_total{job="oncopinion", service="intake", reason="bytes"}'
        values: 0+1x60
      - series: 'oncopinion_rpc_seconds_bucket{job="oncopinion", service="gateway", method="Ask", code="OK", le="5"}'
        values: 0+90x200
      - series: 'oncopinion_rpc_seconds_bucket{job="oncopinion", service="gateway", method="Ask", code="OK", le="30"}'
        values: 0+100x200
      - series: 'oncopinion_rpc_seconds_bucket{job="oncopinion", service="gateway", method="Ask", code="OK", le="+Inf"}'
        values: 0+100x200
      - series: 'oncopinion_audit_lag_seconds_bucket{job="oncopinion", le="1"}'
        values: 0+90x200
      - series: 'oncopinion_audit_lag_seconds_bucket{job="oncopinion", le="30"}'
        values: 0+100x200
      - series: 'oncopinion_audit_lag_seconds_bucket{job="oncopinion", le="+Inf"}'
        values: 0+100x200
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="OncopinionReplicaRestarting", component="intake"}', value: 1}
          - {labels: '{alertname="OncopinionShedding", service="intake", reason="bytes"}', value: 1}
          - {labels: '{alertname="OncopinionSlow"}', value: 1}
          - {labels: '{alertname="OncopinionAuditSlow"}', value: 1}

  - name: MLflow is down, and certificates near their end
    interval: 1m
    input_series:
      - *up
      - series: 'oncopinion_background_failing{job="oncopinion", task="the check of MLflow"}'
        values: 1x90
      - series: 'oncopinion_certificate_expiry_timestamp_seconds{job="oncopinion", use="service"}'
        values: 864000x90
      - series: 'oncopinion_certificate_expiry_timestamp_seconds{job="oncopinion", use="gateway"}'
        values: 80000x90
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="OncopinionCertificateAlmostExpired", use="gateway"}', value: 1}
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="OncopinionCertificateAlmostExpired", use="gateway"}', value: 1}
          - {labels: '{alertname="OncopinionCertificateExpiring", use="gateway"}', value: 1}
          - {labels: '{alertname="OncopinionCertificateExpiring", use="service"}', value: 1}
          - {labels: '{alertname="OncopinionBackgroundFailing", task="the check of MLflow"}', value: 1}

  - name: A version does not load, and then the champion is recalled
    interval: 1m
    input_series:
      - *up
      - series: 'oncopinion_model_load_failures{job="oncopinion"}'
        values: 1x20 0x60
      - series: 'oncopinion_model_loaded{job="oncopinion", model="a"}'
        values: 1x20 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="OncopinionModelDoesNotLoad"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="OncopinionNoModel"}', value: 1}

  - name: One model fails, one abstains, one drifts on one replica, and one is degraded
    interval: 1m
    input_series:
      - *up
      - series: 'oncopinion_assessments_total{job="oncopinion", model="a", outcome="answered"}'
        values: 0+10x200
      - series: 'oncopinion_assessments_total{job="oncopinion", model="a", outcome="failed"}'
        values: 0+1x200
      - series: 'oncopinion_assessments_total{job="oncopinion", model="b", outcome="answered"}'
        values: 0+1x200
      - series: 'oncopinion_assessments_total{job="oncopinion", model="b", outcome="abstained"}'
        values: 0+2x200
      - series: 'oncopinion_model_drifting{job="oncopinion", model="c", instance="1"}'
        values: 1x200
      - series: 'oncopinion_model_drifting{job="oncopinion", model="c", instance="2"}'
        values: 0x200
      - series: 'oncopinion_model_degraded{job="oncopinion", model="d"}'
        values: 1x200
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="OncopinionModelFailing", model="a"}', value: 1}
      - expr: *firing
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="OncopinionModelFailing", model="a"}', value: 1}
          - {labels: '{alertname="OncopinionModelAbstaining", model="b"}', value: 1}
          - {labels: '{alertname="OncopinionModelDrifting", model="c"}', value: 1}
          - {labels: '{alertname="OncopinionModelDegraded", model="d"}', value: 1}
