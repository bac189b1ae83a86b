{{- /* Pools go by the values of one label, so that no node can be in two of them. */ -}}
{{- if and .Values.pools (not .Values.poolLabel) }}
  {{- fail "pools need poolLabel, the name of the node label that tells them apart" }}
{{- end }}
{{- $poolOf := dict }}
{{- range $name, $pool := .Values.pools }}
  {{- $values := $pool.labelValues | default (list $name) }}
  {{- range $values }}
    {{- if hasKey $poolOf . }}
      {{- fail (printf "the pools %s and %s both have the label value %q; a node can be in only one" (get $poolOf .) $name .) }}
    {{- end }}
    {{- $_ := set $poolOf . $name }}
  {{- end }}
  {{- $requirement := dict "key" $.Values.poolLabel "operator" "In" "values" $values }}
  {{- include "coreward.daemonSet" (dict "top" $ "name" $name "pool" $pool "requirements" (list $requirement)) }}
{{- end }}
{{- $others := list }}
{{- if $poolOf }}
  {{- $others = list (dict "key" .Values.poolLabel "operator" "NotIn" "values" (keys $poolOf | sortAlpha)) }}
{{- end }}
{{- include "coreward.daemonSet" (dict "top" . "name" "default" "pool" dict "requirements" $others) }}
