site_name: Mercer
site_description: Do two data sets differ, by how much, and where?
exclude_docs: "*.py"

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

validation:
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true

nav:
  - Which method?: index.md
  - Guides:
      - compare.md
      - tables.md
      - two-sample-test.md
      - structure.md
      - dependence.md
      - mmd.md
      - kernels.md
      - learning.md
      - torch.md
      - scores.md
      - scale.md
  - Background:
      - mathematics.md
      - conventions.md
      - speed.md
  - api.md
  - contributing.md
