# For a fork of SGLang: copy this to .github/workflows/slotsim.yml, and set the repository
# variable SLOTSIM_GIT_URL to where you keep slotsim.
name: slotsim

on:
  pull_request:
  schedule:
    - cron: "17 2 * * *"

jobs:
  slots:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      SECONDS_TO_SEARCH: ${{ github.event_name == 'schedule' && 3600 || 120 }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install pytest "slotsim[sglang] @ git+${{ vars.SLOTSIM_GIT_URL }}"
      - run: pytest test/slots --slotsim-engine .
      - run: >-
          slotsim fuzz --engine . --seed ${{ github.run_number }} --shard ${{ matrix.shard }}/2
          --time "$SECONDS_TO_SEARCH" --workers 4 --keep-going
          --out slots --junit slots/junit.xml --html slots/report.html
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: slots-${{ matrix.shard }}
          path: slots
