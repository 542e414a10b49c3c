# The tests on real Linux, Windows and macOS. This workflow has never been run.
name: tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-latest, python: "3.10"}
          - {os: ubuntu-24.04-arm, python: "3.12"}
          - {os: windows-latest, python: "3.12"}
          - {os: macos-latest, python: "3.12"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      PYTHON: python
    steps:
      - run: git config --global core.autocrlf false  # the frozen files have checksums
      - uses: actions/checkout@v4

      - if: runner.os != 'macOS'
        uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}

      - name: Test on Linux
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends pocl-opencl-icd oclgrind fonts-dejavu-core
          scripts/test

      # A runner is an administrator, and so sees only registered drivers. The set-up puts this one in place.
      - name: Test on Windows
        if: runner.os == 'Windows'
        shell: cmd
        run: |
          reg add HKLM\SOFTWARE\Khronos\OpenCL\Vendors /v "%CD%\.venv\Library\bin\intelocl64.dll" /t REG_DWORD /d 0 /f
          scripts\test.cmd -n auto --ignore tests/backends/test_oclgrind.py

      # A virtual Mac has no OpenCL device, and only conda-forge's pyopencl can load PoCL.
      - if: runner.os == 'macOS'
        uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: tests
          create-args: python=${{ matrix.python }} pip pyopencl pocl
          condarc: "channels: [conda-forge]"

      - name: Test on macOS
        if: runner.os == 'macOS'
        shell: bash -el {0}
        run: |
          python -m pip install --editable ".[dev]"
          python -m pytest -n auto --ignore tests/backends/test_oclgrind.py
