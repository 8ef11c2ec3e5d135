# SPDX-License-Identifier: GPL-2.0-only
name: Set up Soft-RoCE
description: >-
  Give the job an RDMA device. Later steps find it in RXE_DEVICE, RXE_GID_INDEX and RXE_ADDRESS.

inputs:
  netdev:
    description: The interface to put it on. By default it gets a private one.
    default: ""
  check:
    description: >-
      A shell command to run under "rxe check". A report closes the step, and goes into the
      job's summary.
    default: ""
  timeout:
    description: The seconds after which that command is taken to hang. By default it has no limit.
    default: ""

outputs:
  device:
    description: The device's name.
    value: ${{ steps.up.outputs.RXE_DEVICE }}
  gid-index:
    description: The GID index to use.
    value: ${{ steps.up.outputs.RXE_GID_INDEX }}
  address:
    description: That GID's address, for rdma_cm.
    value: ${{ steps.up.outputs.RXE_ADDRESS }}

runs:
  using: composite
  steps:
    - id: build
      shell: bash
      run: |
        key=$("$GITHUB_ACTION_PATH/scripts/ci-setup.sh" --key)
        echo "key=$key" >>"$GITHUB_OUTPUT"
        mkdir -p "$RUNNER_TEMP/rxe-bin"
        ln -sf "$GITHUB_ACTION_PATH"/scripts/rxe{,-doctor} "$RUNNER_TEMP/rxe-bin"
        echo "$RUNNER_TEMP/rxe-bin" >>"$GITHUB_PATH"
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/rxe-suite
        key: rxe-suite-${{ steps.build.outputs.key }}
    - id: up
      shell: bash
      env:
        NETDEV: ${{ inputs.netdev }}
      run: |
        export RXE_SUITE_CACHE=$RUNNER_TEMP/rxe-suite
        "$GITHUB_ACTION_PATH/scripts/ci-setup.sh" ${NETDEV:+"$NETDEV"} |
          tee -a "$GITHUB_ENV" "$GITHUB_OUTPUT"
    - if: inputs.check != ''
      shell: bash
      env:
        CHECK: ${{ inputs.check }}
        TIMEOUT: ${{ inputs.timeout }}
      run: exec "$GITHUB_ACTION_PATH/scripts/ci-check.sh" "$CHECK" "$TIMEOUT"
