name: Envoy Gateway
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  beside-envoy-gateway:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/tools
      - run: e2e/envoy-gateway/run
