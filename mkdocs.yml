site_name: wfxr
theme: readthedocs
use_directory_urls: false
watch: [wfxr]
nav:
  - index.md
  - cube.md
  - forecasting.md
  - outlook.md
  - training.md
  - evaluation.md
  - verification.md
  - clusters.md
  - briefing.md
  - watch.md
  - inputs.md
  - sources.md
  - pictures.md
  - gis.md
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
