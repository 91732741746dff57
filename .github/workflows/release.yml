name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    name: ${{ matrix.runner }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
        # The first gives one wheel for every later Python that has a GIL.
        python: ["3.11", "3.14t"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: ${{ matrix.python }}
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          # On Linux the build runs in a container, which has Pythons of its own.
          args: >-
            --release --locked --out dist --interpreter
            ${{ runner.os == 'Linux' && format('python{0}', matrix.python) || steps.python.outputs.python-path }}
      - name: Run the main job from the wheel
        shell: bash
        run: |
          python -m pip install dist/*.whl
          python examples/write_scan_read.py
      - name: Run the crate's tests
        if: matrix.python == '3.11'
        run: cargo test --locked --features images
      - name: Run the quick tests against the wheel
        if: matrix.python == '3.11'
        shell: bash
        # TensorFlow has no build for Intel Macs. Without CI set, its tests are skipped there.
        run: |
          python -m pip install "pip>=25.1"
          python -m pip install --group test
          env -u CI PYTHONUTF8=1 python -m pytest --quick --numprocesses=auto --dist=loadfile
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}-${{ matrix.python }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Run the main job from the sdist
        run: |
          python -m pip install dist/*.tar.gz
          python examples/write_scan_read.py
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(python -c 'import tfrecord_rs; print(tfrecord_rs.__version__)')"
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist

  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  publish:
    if: github.ref_type == 'tag'
    needs: [wheel, sdist, test]
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      # It signs in by trusted publishing, and attests each file.
      - uses: pypa/gh-action-pypi-publish@release/v1
