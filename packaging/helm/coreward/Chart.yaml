apiVersion: v2
name: coreward
description: Divides each node's CPUs, memory and process ids between the host and its pods
type: application
version: 0.3.0
appVersion: 0.3.0
# Clouds add a suffix to the version, which only a bound with "-0" accepts.
kubeVersion: ">=1.29.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
