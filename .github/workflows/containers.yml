name: Containers
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  compose-and-kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the upgrade starts from the first release
      - uses: ./.github/actions/tools
      - run: go install sigs.k8s.io/kind@v0.30.0
      # Four nodes need more than the default.
      - run: sudo sysctl --write fs.inotify.max_user_instances=1024
      - run: e2e/compose/run
      - run: e2e/kind/run
