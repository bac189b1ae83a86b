{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "coreward.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "coreward.labels" (list . .Values.podMonitor.labels) }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: coreward
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  podMetricsEndpoints:
    - port: metrics
      path: /cgi-bin/metrics
      interval: {{ quote .Values.podMonitor.interval }}
      # The alerts and the dashboard name a node by this label.
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "coreward.name" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "coreward.labels" (list . .Values.alerts.labels) }}
spec:
  {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "coreward.name" .) | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "coreward.labels" (list . .Values.dashboard.labels) }}
data:
  coreward.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
