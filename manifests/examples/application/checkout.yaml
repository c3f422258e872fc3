# An application. It starts once its Secret exists, which is once its topics and rights do.
apiVersion: batch/v1
kind: Job
metadata:
  name: checkout
spec:
  template:
    spec:
      restartPolicy: OnFailure
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      volumes:
        - {name: pulsar, secret: {secretName: checkout}}
      containers:
        - name: checkout
          image: apachepulsar/pulsar:4.0.7
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: pulsar, mountPath: /etc/pulsar}
          command: [python3, -c]
          args:
            - |
              from pathlib import Path
              import pulsar

              client = pulsar.Client(
                  Path("/etc/pulsar/serviceUrl").read_text(),
                  # A function, so that a renewed token is picked up.
                  pulsar.AuthenticationToken(lambda: Path("/etc/pulsar/token").read_text()),
                  tls_trust_certs_file_path="/etc/pulsar/ca.crt",
                  tls_validate_hostname=True,
              )
              client.create_producer("persistent://shop/sales/orders").send(b"1")
              client.close()
