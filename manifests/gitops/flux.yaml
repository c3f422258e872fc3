# Put in your source and its folder. Flux reads the conditions as they are.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: pulsar
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./pulsar
  targetNamespace: pulsar
  # The one that installs the operator's chart.
  dependsOn: [{name: pulsar-operator}]
  interval: 10m
  prune: true
  wait: true
  timeout: 30m
