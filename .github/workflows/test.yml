name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The tests of stored formats run the release's code.
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: scripts/test
