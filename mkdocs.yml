# The manual's site, which `make docs` builds with Zensical.
site_name: shop-recsys
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *.py
  *.toml
theme:
  font: false # loads nothing from the internet
  features: [content.code.copy, navigation.sections, search.highlight]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - sources.md
      - placements.md
      - lists.md
      - rules.md
      - outputs.md
      - service.md
      - marketing.md
      - measuring.md
      - operations.md
      - deployment.md
      - privacy.md
      - methods.md
      - python.md
      - troubleshooting.md
  - Concepts: [pipeline.md, model.md, store.md, glossary.md]
  - Reference:
      - commands.md
      - settings.md
      - tables.md
      - input.md
      - catalogue.md
      - reference.md
      - estimators.md
      - benchmarks.md
  - Contributing: [architecture.md, conventions.md, datasets.md]
