# Prometheus alert rules. The thresholds are starting points.
groups:
  - name: a2a_failure
    rules:
      - alert: A2AAgentFailing
        expr: |
          sum by (agent) (rate(caddy_a2a_failure_tasks_total{class=~"internal|transient"}[5m]))
            / sum by (agent) (rate(caddy_a2a_failure_tasks_total[5m])) > 0.05
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "More than 5% of the tasks of {{ $labels.agent }} fail through no fault of the caller; see caddy a2a-failure status"

      - alert: A2AAgentUnreachable
        expr: sum by (agent) (rate(caddy_a2a_failure_failures_by_rule_total{rule=~"unreachable|tls|connection-lost|timeout"}[5m])) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.agent }} is down, drops connections or times out"

      - alert: A2ABudgetExhausted
        expr: |
          sum by (agent) (rate(caddy_a2a_failure_tasks_total{class="budget-exhausted"}[5m]))
            / sum by (agent) (rate(caddy_a2a_failure_tasks_total[5m])) > 0.5
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Most tasks of {{ $labels.agent }} hit a limit; check its provider's credit and quota"

      - alert: A2ARetryBudgetSpent
        expr: sum by (agent) (rate(caddy_a2a_failure_retries_skipped_total{reason="budget"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.agent }} fails more often than retries may cover"

      - alert: A2AAnswersUnreadable
        expr: sum by (agent, reason) (rate(caddy_a2a_failure_passed_through_total{reason!="no_place"}[15m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Answers of {{ $labels.agent }} pass without a class: {{ $labels.reason }}"

      - alert: A2ARecoveriesFailing
        expr: |
          sum by (agent) (rate(caddy_a2a_failure_recovered_tasks_total{result="failure"}[15m]))
            / sum by (agent) (rate(caddy_a2a_failure_recovered_tasks_total[15m])) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "More than a quarter of the recoveries of {{ $labels.agent }} end in a failure"

      - alert: A2ASendsNotSaved
        expr: sum by (agent) (rate(caddy_a2a_failure_saved_sends_total{where="nowhere"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Non-blocking sends to {{ $labels.agent }} do not fit max_memory, and cannot be run again"

      - alert: A2AStorageFailing
        expr: sum by (agent, operation) (rate(caddy_a2a_failure_storage_faults_total[5m])) > 0
        for: 6m
        labels:
          severity: critical
        annotations:
          summary: "The storage for {{ $labels.agent }} fails at {{ $labels.operation }}, so tasks may not be recovered"

      - alert: A2AOutage
        expr: max by (agent) (caddy_a2a_failure_gate_state) == 2 and sum by (agent) (caddy_a2a_failure_waiting_tasks) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Every run of {{ $labels.agent }} fails, and tasks wait; see caddy a2a-failure tasks"

      - alert: A2ATasksStalling
        expr: sum by (agent, cancel) (increase(caddy_a2a_failure_stalled_tasks_total[30m])) > 2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Tasks of {{ $labels.agent }} stand still; the cancel was {{ $labels.cancel }}"

      - alert: A2AFalseSuccesses
        expr: sum by (agent) (rate(caddy_a2a_failure_failures_by_rule_total{rule=~"empty-answer|error-as-answer"}[15m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.agent }} completes tasks with no answer, or with an error as the answer"

      - alert: A2ARepeatsRefused
        expr: sum by (agent, result) (rate(caddy_a2a_failure_repeats_total{result=~"unknown|not_held|store_fault"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Repeated sends to {{ $labels.agent }} get an error: {{ $labels.result }}"
