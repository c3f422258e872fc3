apiVersion: v2
name: pulsar-cluster
description: A PulsarCluster with its tenants, namespaces, topics and users. It needs the pulsar-operator chart.
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
