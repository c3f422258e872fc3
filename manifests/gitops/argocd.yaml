# Put in your repository and its folder.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: pulsar
  namespace: argocd
spec:
  project: default
  source: {repoURL: "https://git.example/platform.git", targetRevision: main, path: pulsar}
  destination: {name: in-cluster, namespace: pulsar}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
