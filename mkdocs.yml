# `make docs` builds the site. It needs no network, and its pages also open as files.
site_name: tensorgen
site_dir: build/site
use_directory_urls: false
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - scripts/mkdocs_hook.py

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.top, search.highlight, toc.follow]

extra:
  generator: false
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the same anchors as on GitHub

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [client, server]
          options:
            extensions: [scripts/mkdocstrings_extension.py]
            # These members are internal. tests/project/test_reference.py checks the docstrings of all the others.
            filters:
              - "!^_"
              - "!^test_"
              - "!^(about|credentials|extremes|family|in_batch|of|read|renamed|rpc|seed_bits|short_seed)$"
            docstring_section_style: list
            heading_level: 3
            line_length: 110
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true
            show_root_full_path: false
            signature_crossrefs: true

not_in_nav: /repository/

nav:
  - Home: index.md
  - Guides:
      - Calling: calling.md
      - HTTP: http.md
      - Training: training.md
      - Initialising: initialising.md
      - Porting: porting.md
      - Exporting: exporting.md
      - Command line: command-line.md
  - Python API:
      - Overview: api.md
      - Clients: reference/client.md
      - Recipes: reference/recipes.md
      - Samplers: reference/samplers.md
      - PyTorch and JAX: reference/torch.md
      - Server and backends: reference/server.md
      - Errors: reference/errors.md
  - Running a server:
      - Deploying: deploying.md
      - Operations: operations.md
      - Monitoring: monitoring.md
      - Replicas: replicas.md
      - Backends: backends.md
  - Background:
      - Reproducibility: reproducibility.md
      - Streams: streams.md
      - Performance: performance.md
      - Architecture: architecture.md
      - Contributing: contributing.md
      - Changelog: changelog.md
