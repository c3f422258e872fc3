apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarTenant
metadata:
  name: shop
spec:
  cluster: {name: laptop}
---
apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarNamespace
metadata:
  name: sales
spec:
  cluster: {name: laptop}
  tenant: shop
  retention: {time: 7d, size: 1Gi}
  autoTopicCreation: {enabled: false}
---
apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarTopic
metadata:
  name: orders
spec:
  cluster: {name: laptop}
  tenant: shop
  namespace: sales
  partitions: 2
  subscriptions:
    - name: billing
      deadLetter: {}
---
apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarUser
metadata:
  name: checkout
spec:
  cluster: {name: laptop}
  permissions:
    - {tenant: shop, namespace: sales, topic: orders, actions: [produce, consume]}
