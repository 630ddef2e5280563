name: slotsim
description: Fuzz a serving engine's slot pools, and fail only on what the change broke.

inputs:
  engine:
    description: The folder of the SGLang or vLLM checkout. The default is the workspace.
  backend:
    description: A backend of your own, as module:factory or file.py:factory, in place of those.
  base:
    description: A git ref, a release, a folder or `none`. By default it comes from the event.
  time:
    description: Seconds to search. The default is 120, or 3600 on a schedule.
  seed:
    description: The search's seed.
    default: ${{ github.run_number }}
  args:
    description: More flags for `slotsim fuzz`. Quotes work as in a shell, and nothing is expanded.
  name:
    description: Names the artifact and the kept scenarios. Give each job of a matrix its own.
    default: slotsim
  requirements:
    description: A pip requirements file, for what else your fork imports.
  python-version:
    description: The Python to run on, 3.11 or later.
    default: "3.11"
  torch-index:
    description: The package index that has the CPU build of torch.
    default: https://download.pytorch.org/whl/cpu

outputs:
  exit-code:
    description: 0 is clean, 1 is a new finding, and 2 is a job that slotsim could not do.
    value: ${{ steps.search.outputs.exit-code }}
  verdict:
    description: The verdict with its caveats, such as `pass, but 4 of 11 changed lines never ran`.
    value: ${{ steps.search.outputs.verdict }}
  base:
    description: The base's commit. It is empty if the base has none, or there is no base.
    value: ${{ steps.search.outputs.base }}
  folder:
    description: The folder with summary.md, report.json, report.html and findings/.
    value: ${{ steps.search.outputs.folder }}

# No script has an expression in it, because GitHub would paste the value in as shell code.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    # hashFiles() sees only the workspace, and the action is usually outside it.
    - id: keys
      name: Name the caches
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_REQUIREMENTS: ${{ inputs.requirements }}
        INPUT_TORCH_INDEX: ${{ inputs.torch-index }}
      run: |
        rm -rf "$RUNNER_TEMP/slotsim"
        packages=$(
          printf '%s\n' "$PYTHON" "$RUNNER_TEMP" "${ImageOS:-}" "$INPUT_TORCH_INDEX" |
            cat -- - "$GITHUB_ACTION_PATH"/{action.yml,pyproject.toml} \
              ${INPUT_REQUIREMENTS:+"$INPUT_REQUIREMENTS"} | sha256sum
        )
        kept=$(sha256sum <<< "$INPUT_NAME")
        {
          echo "packages=slotsim-packages-${packages:0:16}"
          echo "kept=slotsim-kept-${kept:0:16}"
        } >> "$GITHUB_OUTPUT"

    - id: packages
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/slotsim/env
        key: ${{ steps.keys.outputs.packages }}

    # torch comes first, or the extra would bring in the CUDA build, which is several GB.
    - name: Install slotsim
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        CACHED: ${{ steps.packages.outputs.cache-hit }}
        INPUT_REQUIREMENTS: ${{ inputs.requirements }}
        INPUT_TORCH_INDEX: ${{ inputs.torch-index }}
      run: |
        install() { "$RUNNER_TEMP/slotsim/env/bin/python" -P -m pip install --quiet "$@"; }
        if [ "$CACHED" = true ]; then
          install --force-reinstall --no-deps "$GITHUB_ACTION_PATH"
        else
          "$PYTHON" -P -m venv "$RUNNER_TEMP/slotsim/env"
          install --no-deps --index-url "$INPUT_TORCH_INDEX" torch==2.13.0
          install torch==2.13.0 transformers==5.19.0 openai==3.76.1 \
            "${GITHUB_ACTION_PATH}[sglang,vllm]"
          if [ -n "$INPUT_REQUIREMENTS" ]; then install --requirement "$INPUT_REQUIREMENTS"; fi
        fi

    # It is saved here because actions/cache saves nothing at the end of a job that has failed.
    - if: steps.packages.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/slotsim/env
        key: ${{ steps.keys.outputs.packages }}

    - uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/slotsim/out/kept.jsonl
        key: ${{ steps.keys.outputs.kept }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          ${{ steps.keys.outputs.kept }}-
          slotsim-kept-

    - id: search
      name: Search
      shell: bash
      env:
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_BACKEND: ${{ inputs.backend }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_TIME: ${{ inputs.time }}
        INPUT_SEED: ${{ inputs.seed }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_NAME: ${{ inputs.name }}
      run: |
        exec "$RUNNER_TEMP/slotsim/env/bin/python" -P -m slotsim.cli.action "$RUNNER_TEMP/slotsim/out"

    - if: always() && steps.search.outputs.keep == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/slotsim/out/kept.jsonl
        key: ${{ steps.keys.outputs.kept }}-${{ github.run_id }}-${{ github.run_attempt }}

    - if: always() && steps.search.outputs.folder != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.name }}
        path: |
          ${{ steps.search.outputs.folder }}/summary.md
          ${{ steps.search.outputs.folder }}/report.*
          ${{ steps.search.outputs.folder }}/findings
          ${{ steps.search.outputs.folder }}/inherited
          ${{ steps.search.outputs.folder }}/troubles
