apiVersion: v2
name: pulsar-operator
description: A Kubernetes operator for Apache Pulsar
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
