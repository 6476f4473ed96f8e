name: sbx
description: Run an untrusted step so that it reaches only the hosts you allow, and cannot steer the steps after it.
branding:
  icon: box
  color: green

inputs:
  run:
    description: The script to run in the sandbox, with bash.
    required: true
  allow:
    description: Network rules and presets, one a line or separated by commas. Without any there is no network.
    default: ""
  profile:
    description: A built-in profile, or a TOML file.
    default: ""
  engine:
    description: auto, native, docker or podman.
    default: auto
  env:
    description: Variables to pass, one NAME or NAME=VALUE a line.
    default: ""
  secrets:
    description: Variables to pass as placeholders, one NAME@RULE a line.
    default: ""
  exports:
    description: The outputs to pass on, one name a line or separated by commas.
    default: ""
  timeout:
    description: Kill the script after this long, such as 90s or 10m.
    default: ""

outputs:
  exports:
    description: The exported outputs, as a JSON object.
    value: ${{ toJSON(steps.sandbox.outputs) }}

# Inputs travel only in variables. An expression in a `run` line would be pasted into the shell's script.
runs:
  using: composite
  steps:
    - name: Install sbx
      shell: bash
      env:
        SBX_INPUT_ENGINE: ${{ inputs.engine }}
      run: bash "$GITHUB_ACTION_PATH/packaging/action/install.sh"
    - name: Run in the sandbox
      id: sandbox
      shell: bash
      env:
        SBX_INPUT_RUN: ${{ inputs.run }}
        SBX_INPUT_ALLOW: ${{ inputs.allow }}
        SBX_INPUT_PROFILE: ${{ inputs.profile }}
        SBX_INPUT_ENGINE: ${{ inputs.engine }}
        SBX_INPUT_ENV: ${{ inputs.env }}
        SBX_INPUT_SECRETS: ${{ inputs.secrets }}
        SBX_INPUT_EXPORTS: ${{ inputs.exports }}
        SBX_INPUT_TIMEOUT: ${{ inputs.timeout }}
      # With exec, the runner's signal to cancel reaches sbx.
      run: exec bash "$GITHUB_ACTION_PATH/packaging/action/run.sh"
