name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/tools
      # The tests hold the chart's versions to that of the package.
      - name: The tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(uv version --short)"
      - run: .ci/run

  publish:
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v6
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Name what is published
        run: |
          {
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
            echo "CHARTS=oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
            echo "VERSION=${GITHUB_REF_NAME#v}"
          } >>"$GITHUB_ENV"
      - name: Image
        run: docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE:$VERSION" --push .
      - name: Chart
        run: |
          sed --in-place "s|^  repository: \"\"|  repository: $IMAGE|" deploy/helm/zonewise/values.yaml
          helm package deploy/helm/zonewise --destination dist
          helm template "dist/zonewise-$VERSION.tgz" | grep "$IMAGE:$VERSION"
          helm push "dist/zonewise-$VERSION.tgz" "$CHARTS"
      - name: Wheel, and the release that holds it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          uv build --wheel
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*.whl dist/*.tgz
