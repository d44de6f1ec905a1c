site_name: unpatch
strict: true
theme:
  name: readthedocs
  highlightjs: false # Nothing is fetched from other sites.
nav:
  - index.md
  - scanning.md
  - deployment.md
  - reviewing.md
  - auditing.md
  - defences.md
  - paper.md
  - model-card.md
  - results.md
  - reference.md
  - api.md
  - formats.md
  - architecture.md
validation:
  anchors: warn
  omitted_files: warn
hooks: [scripts/site_files.py]
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
