# Untested on Pulsar: the lab's image has no offloader. Closed ledgers move to S3 after a day.
#   kubectl create secret generic offload --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarCluster
metadata:
  name: tiered
spec:
  version: 4.0.7
  # In Pulsar 4, only this image has the offloaders. Change its tag together with the version.
  image: apachepulsar/pulsar-all:4.0.7
  brokers:
    resources: {limits: {memory: 4Gi}}
    config:
      managedLedgerOffloadDriver: aws-s3
      s3ManagedLedgerOffloadBucket: pulsar-ledgers
      s3ManagedLedgerOffloadRegion: eu-central-1
      managedLedgerOffloadThresholdInSeconds: 86400
    podTemplate:
      spec:
        containers:
          - name: broker
            envFrom: [{secretRef: {name: offload}}]
