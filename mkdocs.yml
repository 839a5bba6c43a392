site_name: wfxr
theme: readthedocs
use_directory_urls: false
watch: [wfxr]
nav:
  - index.md
  - briefing.md
  - watch.md
  - outlook.md
  - forecasting.md
  - inputs.md
  - sources.md
  - cube.md
  - verification.md
  - pictures.md
  - gis.md
  - clusters.md
  - training.md
  - evaluation.md
  - imputation.md
  - synthesis.md
  - model-card.md
  - benchmarks.md
  - papers.md
  - architecture.md
  - api.md
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            heading_level: 3
            members_order: source
            separate_signature: true
