# For `promtool test rules`. Each alert has a case that fires and a neighbouring one that must not.
rule_files: [../../monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - name: one server dies, another blinks, and a client ends
    interval: 1m
    input_series:
      - {series: 'up{job="stepwire-server", instance="dead"}', values: 1 1 0 0 0 0}
      - {series: 'up{job="stepwire-server", instance="blinks"}', values: 1 1 1 1 0 1}
      - {series: 'up{job="stepwire-client", instance="done"}', values: 1 0 0 0 0 0}
    alert_rule_test:
      - {eval_time: 3m, alertname: StepwireServerDown}
      - eval_time: 4m
        alertname: StepwireServerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: stepwire-server, instance: dead}
            exp_annotations: {summary: Server dead does not answer.}
      - {eval_time: 5m, alertname: StepwireNoServer}

  - name: the last server vanishes from discovery
    interval: 1m
    input_series:
      - {series: 'up{job="stepwire-server", instance="a"}', values: 1 1 stale}
      - {series: 'up{job="stepwire-client", instance="b"}', values: 1x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: StepwireNoServer}
      - eval_time: 3m
        alertname: StepwireNoServer
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No server answers. Clients give up after their recovery timeout.}

  - name: crash loops
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="stepwire-server", instance="loops"}', values: 0 60 _ 180 _ _ 360x4}
      - {series: 'process_start_time_seconds{job="stepwire-server", instance="once"}', values: 0 0 120x8}
      - {series: 'stepwire_server_worker_restarts_total{instance="loops", reason="crashed"}', values: 0 1 2 3x7}
      - {series: 'stepwire_server_worker_restarts_total{instance="loops", reason="timeout"}', values: 0 0 1 2 3x6}
      - {series: 'stepwire_server_worker_restarts_total{instance="once", reason="crashed"}', values: 40 40 41x8}
    alert_rule_test:
      - eval_time: 10m
        alertname: StepwireServerCrashLoop
        exp_alerts:
          - exp_labels: {severity: critical, job: stepwire-server, instance: loops}
            exp_annotations: {summary: Server loops keeps restarting.}
      - eval_time: 10m
        alertname: StepwireWorkerCrashLoop
        exp_alerts:
          - exp_labels: {severity: warning, instance: loops}
            exp_annotations: {summary: Server loops keeps losing workers. Its log says why.}

  - name: near either limit, and for long
    interval: 1m
    input_series:
      - {series: 'stepwire_server_sessions{instance="sessions"}', values: 95x6}
      - {series: 'stepwire_server_sessions_limit{instance="sessions"}', values: 100x6}
      - {series: 'stepwire_server_environments{instance="environments"}', values: 100x6}
      - {series: 'stepwire_server_environments_limit{instance="environments"}', values: 100x6}
      - {series: 'stepwire_server_sessions{instance="burst"}', values: 50 50 50 50 100 100 100}
      - {series: 'stepwire_server_sessions_limit{instance="burst"}', values: 100x6}
    alert_rule_test:
      - eval_time: 6m
        alertname: StepwireNearCapacity
        exp_alerts:
          - exp_labels: {severity: warning, instance: sessions}
            exp_annotations: {summary: Server sessions is at 95% of a limit.}
          - exp_labels: {severity: warning, instance: environments}
            exp_annotations: {summary: Server environments is at 100% of a limit.}

  - name: a stalled run, one that pretrains, and one that is done
    interval: 1m
    input_series:
      - {series: 'stepwire_client_steps_total{run="stuck"}', values: 0 100x15}
      - {series: 'stepwire_client_updates_total{run="stuck"}', values: 0 25x15}
      - {series: 'stepwire_client_progress_ratio{run="stuck"}', values: 0 0.1x15}
      - {series: 'stepwire_client_steps_total{run="pretrains"}', values: 0x16}
      - {series: 'stepwire_client_updates_total{run="pretrains"}', values: 0+100x16}
      - {series: 'stepwire_client_progress_ratio{run="pretrains"}', values: 0x16}
      - {series: 'stepwire_client_steps_total{run="done"}', values: 100x16}
      - {series: 'stepwire_client_updates_total{run="done"}', values: 25x16}
      - {series: 'stepwire_client_progress_ratio{run="done"}', values: 1x16}
    alert_rule_test:
      - {eval_time: 8m, alertname: StepwireTrainerStalled}
      - eval_time: 12m
        alertname: StepwireTrainerStalled
        exp_alerts:
          - exp_labels: {severity: warning, run: stuck}
            exp_annotations: {summary: Run stuck takes no steps and makes no updates.}

  - name: lost episodes fire, and clear
    interval: 1m
    input_series:
      - {series: 'stepwire_client_lost_episodes_total{env="E-v0", run="loses"}', values: 0 0 2x20}
      - {series: 'stepwire_client_lost_episodes_total{env="E-v0", run="whole"}', values: 0x22}
    alert_rule_test:
      - eval_time: 3m
        alertname: StepwireEpisodesLost
        exp_alerts:
          - exp_labels: {severity: warning, env: E-v0, run: loses}
            exp_annotations: {summary: Run loses lost episodes of E-v0 that could not be rebuilt.}
      - {eval_time: 20m, alertname: StepwireEpisodesLost}
