# Tests every change. A tag such as v0.2.0 also makes a release: see docs/deployment.md#releases.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    # .ci/run takes packages from Debian 12, and makes namespaces and containers of its own.
    container:
      image: rust:1.95-bookworm
      options: --privileged --cgroupns=host --init
      volumes: [/var/lib/containers]
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade tests read earlier releases from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install what .ci/run needs
        run: |
          git config --global --add safe.directory '*'
          rustup component add clippy rustfmt
          apt-get update
          apt-get install -y --no-install-recommends python3-venv systemd
      - run: .ci/run

  build:
    if: github.ref_type == 'tag'
    needs: test
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the version of the server and of the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" deploy/helm/slotwise/Chart.yaml
          grep -Fx "appVersion: \"$version\"" deploy/helm/slotwise/Chart.yaml
      - name: Build the packages
        run: |
          rustup toolchain install 1.95 --profile minimal --component llvm-tools
          RUSTUP_TOOLCHAIN=1.95 deploy/package --output dist
      - name: Build and test the image
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          PATH=$RUNNER_TEMP/venv/bin:$PATH
          pip install --constraint tests/interop/requirements.txt pytest PyYAML
          version=${GITHUB_REF_NAME#v}
          deploy/image/build --engine docker --binary target/optimized/slotwise --tag "slotwise:$version-$ARCHITECTURE"
          docker save "slotwise:$version-$ARCHITECTURE" | gzip >"dist/slotwise-image-$version-$ARCHITECTURE.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: dist
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - run: helm package --destination dist deploy/helm/slotwise
      - name: Push the image for both architectures
        if: vars.IMAGE_REPOSITORY != ''
        env:
          REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          version=${GITHUB_REF_NAME#v}
          docker login --username "$REGISTRY_USER" --password-stdin "${REPOSITORY%%/*}" <<<"$REGISTRY_PASSWORD"
          for tag in "$version"-{amd64,arm64}; do
            docker load --input "dist/slotwise-image-$tag.tar.gz"
            docker tag "slotwise:$tag" "$REPOSITORY:$tag"
            docker push "$REPOSITORY:$tag"
          done
          docker buildx imagetools create --tag "$REPOSITORY:$version" "$REPOSITORY:$version"-{amd64,arm64}
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." SHA256SUMS dist/*
