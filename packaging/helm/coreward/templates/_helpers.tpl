{{/* Any value on one line of YAML or TOML. JSON is both, but for the control characters that it leaves bare. */}}
{{- define "coreward.literal" -}}
{{- $text := toJson . -}}
{{- range $code := concat (untilStep 127 160 1) (list 65279 65534 65535) -}}
{{- $text = replace (printf "%c" $code) (printf "\\u%04x" $code) $text -}}
{{- end -}}
{{- $text -}}
{{- end -}}

{{- define "coreward.name" -}}
{{- contains "coreward" .Release.Name | ternary .Release.Name (printf "%s-coreward" .Release.Name) -}}
{{- end -}}

{{/* Takes the top context and more labels, which cannot replace the chart's. */}}
{{- define "coreward.labels" -}}
{{- $top := index . 0 -}}
{{- $own := dict "app.kubernetes.io/name" "coreward" "app.kubernetes.io/instance" $top.Release.Name
      "app.kubernetes.io/version" $top.Chart.AppVersion "app.kubernetes.io/managed-by" $top.Release.Service -}}
{{- include "coreward.literal" (merge $own (index . 1 | default dict)) -}}
{{- end -}}

{{- define "coreward.image" -}}
{{- $image := .Values.image -}}
{{- printf "%s:%s" $image.repository ($image.tag | default .Chart.AppVersion) -}}
{{- with $image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{/* The lines of TOML for a list of settings. A later one replaces an earlier one's keys, as in conf.d. */}}
{{- define "coreward.toml" -}}
{{- $keys := dict -}}
{{- range $settings := . -}}
  {{- $cpus := $settings.cpus | default dict -}}
  {{- if and (hasKey $cpus "reserved") (hasKey $cpus "reserved_count") -}}
    {{- fail "settings.cpus has both reserved and reserved_count; keep one of them" -}}
  {{- else if or (hasKey $cpus "reserved") (hasKey $cpus "reserved_count") -}}
    {{- $keys = omit $keys "cpus.reserved" "cpus.reserved_count" -}}
  {{- end -}}
  {{- range $name, $value := $settings -}}
    {{- if kindIs "map" $value -}}
      {{- range $key, $inner := $value }}{{ $_ := set $keys (printf "%s.%s" $name $key) $inner }}{{ end -}}
    {{- else -}}
      {{- $_ := set $keys $name $value -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $key, $value := $keys }}{{ printf "%s = %s\n" $key (include "coreward.literal" $value) }}{{ end -}}
{{- end -}}
