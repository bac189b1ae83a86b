{{/* The DaemonSet of one pool. It takes top, name, pool, and the requirements that pick the pool's nodes. */}}
{{- define "coreward.daemonSet" }}
{{- $top := .top }}
{{- $values := $top.Values }}
{{- $setup := dig "setup" $values.setup .pool }}
{{- $remove := dig "remove" $values.remove .pool }}
{{- $lines := include "coreward.toml" (list ($values.settings | default dict) (.pool.settings | default dict)) }}
{{- if gt (len $lines) 65536 }}{{ fail "the settings are longer than 64 KiB" }}{{ end }}
{{- $id := printf "chart-settings-%s" (sha256sum $lines | trunc 16) }}
{{- $toml := printf "# The Helm chart replaces this file; change its values instead. %s\n%s%s" $id $lines
      "metrics.textfile = \"/run/coreward/coreward.prom\"\n" }}
{{- $poolLabel := dict "coreward/pool" .name }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ printf "%s%s" (include "coreward.name" $top) (eq .name "default" | ternary "" (printf "-%s" .name)) | quote }}
  namespace: {{ quote $top.Release.Namespace }}
  labels: {{ include "coreward.labels" (list $top $poolLabel) }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: coreward
      app.kubernetes.io/instance: {{ quote $top.Release.Name }}
      coreward/pool: {{ quote .name }}
  minReadySeconds: {{ int $values.minReadySeconds }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ toJson $values.maxUnavailable }}
  template:
    metadata:
      labels: {{ include "coreward.labels" (list $top (merge (dict) $poolLabel ($values.podLabels | default dict))) }}
      annotations:
        {{- /* Not in a ConfigMap: after a reboot, a pod that a rollout has not reached would read the new one. */}}
        coreward/settings: {{ quote $toml }}
        {{- range $key, $value := omit ($values.podAnnotations | default dict) "coreward/settings" }}
        {{ include "coreward.literal" $key }}: {{ include "coreward.literal" $value }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with get $values $key }}
      {{ $key }}: {{ include "coreward.literal" . }}
      {{- end }}
      {{- end }}
      {{- with concat .requirements ($values.nodeRequirements | default list) }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: {{ include "coreward.literal" . }}
      {{- end }}
      initContainers:
        - name: {{ ternary "remove" "install" $remove }}
          image: {{ include "coreward.image" $top | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [/bin/on-host, {{ ternary "remove" "install" $remove }}]
          env:
            {{- /* The kubelet would expand $(NAME) in a plain value. */}}
            - name: SETTINGS
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['coreward/settings']
            - name: RELEASE
              value: {{ printf "%s/%s" $top.Release.Namespace $top.Release.Name | quote }}
            - name: HAS_SETTINGS
              value: {{ ne $lines "" | quote }}
            - name: SETUP
              value: {{ quote $setup }}
            - name: ISOLCPUS
              value: {{ regexMatch "(?m)^(isolated.offer = true|pod_resources.socket = \"[^\"])" $lines | quote }}
            - name: DOCTOR
              value: {{ or $values.alerts.enabled $values.dashboard.enabled | quote }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - name: node
              mountPath: /node
      containers:
        - name: report
          image: {{ include "coreward.image" $top | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          resources: {{ include "coreward.literal" ($values.resources | default dict) }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          {{- if $remove }}
          command: [/bin/sh, -c, 'trap exit TERM; echo "Ready for helm uninstall."; sleep 2147483647 & wait']
          {{- else }}
          command: [/bin/report]
          {{- if $lines }}
          env:
            - name: SETTINGS_ID
              value: {{ $id }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 9732
          readinessProbe:
            httpGet:
              path: /cgi-bin/ready
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          volumeMounts:
            - name: state
              mountPath: /run/coreward
              readOnly: true
          {{- end }}
      volumes:
        - name: node
          hostPath:
            path: /
            type: Directory
        {{- if not $remove }}
        - name: state
          hostPath:
            path: /run/coreward
            type: DirectoryOrCreate
        {{- end }}
{{- end }}
