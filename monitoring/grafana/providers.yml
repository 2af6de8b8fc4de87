apiVersion: 1
providers:
  - name: stepwire
    type: file
    options:
      path: /etc/stepwire/dashboards
