"""`kubectl pulsar`. It needs only a kubeconfig, and reaches Kubernetes through kubectl."""
