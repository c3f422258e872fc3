# For the cluster of ../laptop.yaml. Your own PulsarCluster can be listed here too: the order does not matter.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [messaging.yaml, checkout.yaml]
