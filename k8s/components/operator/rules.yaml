# Generated from monitoring/alerts.yml by `make dashboards`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: stepwire
spec:
  groups:
    - name: stepwire
      rules:
        - alert: StepwireServerDown
          expr: up{job="stepwire-server"} == 0
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: "Server {{ $labels.instance }} does not answer."
        - alert: StepwireNoServer
          expr: absent(up{job="stepwire-server"} == 1)
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: No server answers. Clients give up after their recovery timeout.
        - alert: StepwireServerCrashLoop
          expr: changes(process_start_time_seconds{job="stepwire-server"}[15m]) >= 3
          labels: {severity: critical}
          annotations:
            summary: "Server {{ $labels.instance }} keeps restarting."
        - alert: StepwireWorkerCrashLoop
          expr: sum by (instance) (increase(stepwire_server_worker_restarts_total[10m])) >= 5
          labels: {severity: warning}
          annotations:
            summary: "Server {{ $labels.instance }} keeps losing workers. Its log says why."
        - alert: StepwireNearCapacity
          expr: |
            stepwire_server_sessions / stepwire_server_sessions_limit > 0.9
              or stepwire_server_environments / stepwire_server_environments_limit > 0.9
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Server {{ $labels.instance }} is at {{ $value | humanizePercentage }} of a limit."
        # Pretraining takes no steps and warming up makes no updates, so a stall is having neither.
        - alert: StepwireTrainerStalled
          expr: |
            rate(stepwire_client_steps_total[5m]) + rate(stepwire_client_updates_total[5m]) == 0
              and stepwire_client_progress_ratio < 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "Run {{ $labels.run }} takes no steps and makes no updates."
        - alert: StepwireEpisodesLost
          expr: sum by (env, run) (increase(stepwire_client_lost_episodes_total[15m])) > 0
          labels: {severity: warning}
          annotations:
            summary: "Run {{ $labels.run }} lost episodes of {{ $labels.env }} that could not be rebuilt."
