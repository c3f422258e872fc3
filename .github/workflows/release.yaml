# A tag vX.Y.Z releases the image, the chart, the wheel and the install file under that version.
# The variable REGISTRY is a host and path to push to; the secrets REGISTRY_USER and REGISTRY_TOKEN log in to it.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  release:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Build the wheel, the chart and the install file
        run: |
          make .venv/bin/.installed
          tools/package "${GITHUB_REF_NAME#v}" "$REGISTRY/pulsar-operator"
      - name: Log in
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$REGISTRY/pulsar-operator:${GITHUB_REF_NAME#v}" .
          for chart in dist/*.tgz; do helm push "$chart" "oci://$REGISTRY/charts"; done
          gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md dist/*
