INHERIT: generator/gemmary/docs/theme.yaml
site_name: gemmary
docs_dir: site_docs
site_dir: build/manual
hooks:
  - site_hooks/speed_figures.py
  - site_hooks/accuracy_figures.py
  - site_hooks/row_anchors.py
extra_css: [manual.css]
plugins:
  - search
  - gemmary:
      measurements: site_docs/data/headline.csv
      rank_search: true
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - installing.md
  - Recipes:
      - epilogues.md
      - models.md
      - training.md
      - quantised.md
      - experts.md
      - split-k.md
      - complex.md
      - triangles.md
      - bundles.md
      - exporting.md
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
  - Stock operations:
      - reference/index.md
      - reference/operations/*
  # Kernels and single components are reached from their tables.
  - Reference:
      - reference/support.md
      - reference/manifest.md
      - reference/functions.md
      - reference/python.md
      - reference/commands.md
      - reference/components.md
      - reference/names.md
