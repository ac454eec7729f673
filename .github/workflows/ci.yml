name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      # Debian 12, since the tests' IGCs come from a Debian mirror. The image adds the oldest supported Python.
      image: python:3.10-bookworm
      # The tests leave orphans for init to reap, and mount a small tmpfs to fill it.
      options: --init --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    env:
      # Debian's own 3.11 runs the tests that need torch.
      PYTHON: /usr/bin/python3
      PIP_NO_CACHE_DIR: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
