# A tag such as v0.1.0 builds the command and the wheel for each platform, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-22.04, platform: linux-x86_64 }
          - { runner: ubuntu-22.04-arm, platform: linux-aarch64 }
          - { runner: macos-latest, platform: macos-aarch64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      - name: Build the command
        run: cargo build --release --locked --features temporal
      - name: Try it
        run: target/release/remand run --exec 'echo 4' --check '{"type":"equals","value":"4"}' 'State the crew size.'
      - name: Pack it
        run: |
          mkdir -p dist package/completions
          cp target/release/remand LICENSE README.md package/
          for shell in bash zsh fish; do package/remand completions "$shell" >"package/completions/remand.$shell"; done
          tar -czf "dist/remand-${{ matrix.platform }}.tar.gz" -C package .
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: "2_28"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes --repo "$GITHUB_REPOSITORY" ./*
        env:
          GH_TOKEN: ${{ github.token }}
