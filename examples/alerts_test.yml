# Tests of alerts.yml, for: promtool test rules alerts_test.yml
rule_files:
  - alerts.yml

tests:
  - name: polled tasks fail on a spent quota
    interval: 1m
    input_series:
      - series: 'caddy_a2a_failure_tasks_total{agent="billing", state="completed"}'
        values: 0+1x60
      - series: 'caddy_a2a_failure_tasks_total{agent="billing", state="failed", class="budget-exhausted"}'
        values: 0+10x60
    alert_rule_test:
      - alertname: A2ABudgetExhausted
        eval_time: 15m
        exp_alerts:
          - exp_labels: {agent: billing, severity: critical}
            exp_annotations:
              summary: "Most tasks of billing hit a limit; check its provider's credit and quota"
      - alertname: A2AAgentFailing
        eval_time: 30m

  - name: a tenth of the sends end in an error
    interval: 1m
    input_series:
      - series: 'caddy_a2a_failure_tasks_total{agent="billing", state="completed"}'
        values: 0+90x60
      - series: 'caddy_a2a_failure_tasks_total{agent="billing", state="error", class="internal"}'
        values: 0+10x60
    alert_rule_test:
      - alertname: A2AAgentFailing
        eval_time: 5m
      - alertname: A2AAgentFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {agent: billing, severity: critical}
            exp_annotations:
              summary: "More than 5% of the tasks of billing fail through no fault of the caller; see caddy a2a-failure status"
      - alertname: A2ABudgetExhausted
        eval_time: 30m

  - name: callers send bad requests, and keep reading one failed task
    interval: 1m
    input_series:
      - series: 'caddy_a2a_failure_tasks_total{agent="billing", state="completed"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_tasks_total{agent="billing", state="failed", class="invalid-request"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_tasks_total{agent="billing", state="failed", class="internal"}'
        values: 1+0x60
      - series: 'caddy_a2a_failure_failures_total{agent="billing", operation="get", class="internal"}'
        values: 0+10x60
    alert_rule_test:
      - alertname: A2AAgentFailing
        eval_time: 30m

  - name: everything else goes wrong
    interval: 1m
    input_series:
      - series: 'caddy_a2a_failure_failures_by_rule_total{agent="billing", rule="unreachable"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_failures_by_rule_total{agent="billing", rule="empty-answer"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_retries_skipped_total{agent="billing", reason="budget"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_passed_through_total{agent="billing", reason="malformed"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_recovered_tasks_total{agent="billing", result="failure"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_saved_sends_total{agent="billing", where="nowhere"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_storage_faults_total{agent="billing", operation="load"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_gate_state{agent="billing"}'
        values: 2+0x60
      - series: 'caddy_a2a_failure_waiting_tasks{agent="billing"}'
        values: 7+0x60
      - series: 'caddy_a2a_failure_stalled_tasks_total{agent="billing", cancel="confirmed"}'
        values: 0+10x60
      - series: 'caddy_a2a_failure_repeats_total{agent="billing", result="unknown"}'
        values: 0+10x60
    alert_rule_test:
      - alertname: A2AAgentUnreachable
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: critical}
            exp_annotations:
              summary: "billing is down, drops connections or times out"
      - alertname: A2ARetryBudgetSpent
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: warning}
            exp_annotations:
              summary: "billing fails more often than retries may cover"
      - alertname: A2AAnswersUnreadable
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: warning, reason: malformed}
            exp_annotations:
              summary: "Answers of billing pass without a class: malformed"
      - alertname: A2ARecoveriesFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: warning}
            exp_annotations:
              summary: "More than a quarter of the recoveries of billing end in a failure"
      - alertname: A2ASendsNotSaved
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: warning}
            exp_annotations:
              summary: "Non-blocking sends to billing do not fit max_memory, and cannot be run again"
      - alertname: A2AStorageFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: critical, operation: load}
            exp_annotations:
              summary: "The storage for billing fails at load, so tasks may not be recovered"
      - alertname: A2AOutage
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: critical}
            exp_annotations:
              summary: "Every run of billing fails, and tasks wait; see caddy a2a-failure tasks"
      - alertname: A2ATasksStalling
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: warning, cancel: confirmed}
            exp_annotations:
              summary: "Tasks of billing stand still; the cancel was confirmed"
      - alertname: A2AFalseSuccesses
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: warning}
            exp_annotations:
              summary: "billing completes tasks with no answer, or with an error as the answer"
      - alertname: A2ARepeatsRefused
        eval_time: 45m
        exp_alerts:
          - exp_labels: {agent: billing, severity: warning, result: unknown}
            exp_annotations:
              summary: "Repeated sends to billing get an error: unknown"
