image:
  # No registry has the image: copy the OCI archive to yours. This name is the one that `ctr images import` gives it.
  repository: localhost/coreward
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:0123...; it pins the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The keys of coreward.toml(5), but for metrics.textfile. With none, coreward follows each kubelet's configuration.
#   settings:
#     cpus: {reserved_count: 2}
#     pods: {placement: true}
settings: {}

# true runs `coreward setup` on each node, which gives the kubelet and the runtime what the settings need, and may
# restart them. general and low-latency run it with --for, which also proposes settings for each node,
# beneath those above.
setup: false

# Take coreward off the nodes. Roll this out before `helm uninstall`, which alone leaves the service running.
remove: false

# Nodes that differ. A node is in the pool that lists its value of the label poolLabel, and by default a pool lists its
# own name. A pool's settings, setup and remove replace those above, key by key.
#   poolLabel: node.kubernetes.io/instance-type
#   pools:
#     large:
#       labelValues: [m7i.24xlarge, m7i.48xlarge]
#       settings: {cpus: {reserved_count: 4}}
poolLabel: ""
pools: {}

# Which nodes get coreward at all. nodeRequirements are a node affinity's matchExpressions.
nodeSelector:
  kubernetes.io/os: linux
nodeRequirements: []
tolerations:
  - operator: Exists

# In each pool: how many nodes change at once, and how long one must stay in sync before the next follows.
maxUnavailable: 1
minReadySeconds: 10

# The service needs no pod, so by default ours preempts none.
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Of the container that reports. The service runs on the host, outside these.
resources:
  requests: {memory: 4Mi}
  limits: {memory: 32Mi}

# These two need the Prometheus operator. Its Prometheus may select them by labels, such as
# release: kube-prometheus-stack.
podMonitor:
  enabled: false
  labels: {}
  interval: 60s
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar. This and the alerts also have each node run `coreward doctor` every five minutes.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
