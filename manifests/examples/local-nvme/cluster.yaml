# One bookie on each of three tainted nodes, with a device for its journal and one for its ledgers.
# docs/sizing.md has the steps. ZooKeeper stays on the default storage class.
apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarCluster
metadata:
  name: local
spec:
  version: 4.0.7
  bookies:
    replicas: 3
    resources: {limits: {memory: 8Gi}}
    # A claim takes a whole device, which must be at least this large.
    journal: {size: 100Gi, storageClassName: local-journal}
    ledgers: {size: 1Ti, storageClassName: local-ledgers}
    podTemplate:
      spec:
        nodeSelector:
          pulsar-storage: nvme
        tolerations:
          - {key: pulsar-storage, operator: Exists, effect: NoSchedule}
