name: conformance

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      CGO_ENABLED: "0"
      SBX_TEST_ENGINES: native
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Set up bubblewrap and the lab
        if: runner.os == 'Linux'
        run: |
          scripts/setup.sh run test
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Portable cases
        run: |
          cases=$(sed -n 's/^func \(Test[A-Za-z0-9]*\)(t .*/\1/p' e2e/portable*_test.go e2e/*_windows_test.go | paste -sd '|' -)
          go test -count=1 -v -run "^($cases)\$" ./e2e
      - name: Seatbelt's own tests
        if: ${{ !cancelled() && runner.os == 'macOS' }}
        run: go test -count=1 ./runtime/seatbelt
      - name: AppContainer's own tests
        if: ${{ !cancelled() && runner.os == 'Windows' }}
        run: go test -count=1 ./runtime/appcontainer ./internal/winproc
      - name: What Seatbelt denied
        if: ${{ failure() && runner.os == 'macOS' }}
        run: log show --last 30m --info --style compact --predicate 'sender == "Sandbox"' | tail -n 500
