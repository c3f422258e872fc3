# Untested on Pulsar: the lab's image has no OpenID provider. The operator's own tokens go on working beside it.
#   kubectl create secret generic issuer --from-file=ca.crt
apiVersion: pulsar-operator.dev/v1alpha1
kind: PulsarCluster
metadata:
  name: oidc
spec:
  version: 4.0.7
  brokers:
    config: &openid
      authenticationProviders: org.apache.pulsar.broker.authentication.oidc.AuthenticationProviderOpenID
      openIDAllowedTokenIssuers: https://login.example.com/realms/shop
      openIDAllowedAudiences: pulsar
      # It becomes the role. Take a claim that nobody can choose, or they could name themselves after a superuser.
      openIDRoleClaim: sub
      # Only for an issuer with a private CA.
      openIDTokenIssuerTrustCertsFilePath: /etc/issuer/ca.crt
    podTemplate:
      spec:
        volumes: &volumes [{name: issuer, secret: {secretName: issuer}}]
        containers:
          - name: broker
            volumeMounts: &mounts [{name: issuer, mountPath: /etc/issuer, readOnly: true}]
  # A proxy checks each token too.
  proxy:
    config: *openid
    podTemplate:
      spec:
        volumes: *volumes
        containers:
          - name: proxy
            volumeMounts: *mounts
