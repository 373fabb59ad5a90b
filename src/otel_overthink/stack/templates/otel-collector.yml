# A gateway for many workstations, for the OpenTelemetry Collector's contrib distribution.
#
#   GATEWAY_HOST      the address to listen on
#   GATEWAY_TOKEN     what workstations send as "Authorization: Bearer ..."
#   METRICS_URL       Prometheus: http://HOST:9090/api/v1/write   Mimir: http://HOST:8080/api/v1/push
#   TRACES_URL        an OTLP/HTTP base URL, such as Tempo's http://HOST:4318
extensions:
  bearertokenauth:
    token: ${env:GATEWAY_TOKEN}
receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:GATEWAY_HOST}:4318
        auth:
          authenticator: bearertokenauth
processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024
  batch: {}
exporters:
  # The rules and dashboards need this exporter's default translation, which appends units and _total.
  prometheusremotewrite:
    endpoint: ${env:METRICS_URL}
  otlphttp:
    endpoint: ${env:TRACES_URL}
service:
  extensions: [bearertokenauth]
  pipelines:
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [prometheusremotewrite]
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp]
