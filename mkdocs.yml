site_name: tdax
site_description: Value-based reinforcement learning that converges sooner
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.expand]
nav:
  - Tutorial: index.md
  - ATDMC: atdmc.md
  - GRL: grl.md
  - Replication: replication.md
  - Beyond the papers: extensions.md
  - Their results: extension-results.md
  - Your own study: studies.md
  - Long runs and many machines: running.md
  - Command line and results: cli.md
  - API reference: api.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
extra_css: [style.css]
hooks: [docs/maths.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members: false
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true
