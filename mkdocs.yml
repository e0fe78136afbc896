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
  omitted_files: warn
nav:
  - Tutorial: index.md
  - installing.md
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
  - Stock operations:
      - reference/index.md
      - reference/operations/gemm.op.md
      - reference/operations/gemm_wide.op.md
      - reference/operations/gemm_mixed.op.md
      - reference/operations/gemm_complex.op.md
      - reference/operations/bias_add.op.md
      - reference/operations/bias_gelu.op.md
      - reference/operations/bias_relu.op.md
      - reference/operations/bias_residual.op.md
      - reference/operations/bias_silu_gate.op.md
      - reference/operations/swiglu.op.md
      - reference/operations/row_sum_of_squares.op.md
      - reference/operations/linear_combination.op.md
      - reference/operations/linear_combination_relu.op.md
      - reference/operations/linear_combination_clamp.op.md
      - reference/operations/convert.op.md
  # Kernels and single components are reached from their tables.
  - Reference:
      - reference/support.md
      - reference/manifest.md
      - reference/functions.md
      - reference/python.md
      - reference/commands.md
      - reference/components.md
      - reference/names.md
