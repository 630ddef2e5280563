# For a fork of SGLang: copy this to .github/workflows/slotsim.yml, and set the repository
# variable SLOTSIM_GIT_URL to where you keep slotsim. docs/action.md there lists the inputs.
name: slotsim

on:
  pull_request:
  merge_group:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

jobs:
  slots:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - run: git clone --depth 1 -- "${SLOTSIM_GIT_URL:?set this repository variable}" .slotsim/action
        env:
          SLOTSIM_GIT_URL: ${{ vars.SLOTSIM_GIT_URL }}
      - uses: ./.slotsim/action
