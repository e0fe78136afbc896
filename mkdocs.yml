site_name: gemmary
docs_dir: site_docs
site_dir: build/manual
theme:
  name: material
  font: false
hooks: [benchmarks/figures.py]
plugins:
  - search
  - gemmary
markdown_extensions:
  - tables
  - pymdownx.superfences
