apiVersion: 1
datasources:
  - name: Prometheus
    uid: overthink-prometheus
    type: prometheus
    access: proxy
    url: http://${STACK_HOST}:9090
    isDefault: true
    jsonData:
      timeInterval: 1s
  - name: Tempo
    uid: overthink-tempo
    type: tempo
    access: proxy
    url: http://${STACK_HOST}:3200
