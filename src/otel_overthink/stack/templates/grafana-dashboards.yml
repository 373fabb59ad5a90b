apiVersion: 1
providers:
  - name: otel-overthink
    folder: Overthink
    type: file
    options:
      path: /dashboards
