INHERIT: generator/gemmary/docs/theme.yaml
site_name: gemmary
docs_dir: site_docs
site_dir: build/manual
hooks: [benchmarks/figures.py]
plugins:
  - search
  - gemmary:
      measurements: site_docs/data/headline.csv
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight
validation:
  anchors: warn
nav:
  - Tutorial: index.md
  - Recipes:
      - epilogues.md
      - split-k.md
      - complex.md
      - bundles.md
      - tuning.md
      - emulator.md
      - publishing.md
  - Guide:
      - manifests.md
      - command-line.md
      - python.md
      - frameworks.md
  - accuracy.md
  - performance.md
  - limits.md
  - cutlass.md
  - architecture.md
  # Operations, kernels and components are reached from their tables.
  - Reference:
      - reference/index.md
      - reference/support.md
      - reference/manifest.md
      - reference/functions.md
      - reference/python.md
      - reference/commands.md
      - reference/components.md
      - reference/names.md
