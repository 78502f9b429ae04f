# `make docs` gathers the pages, and what they link to, in build/pages.
site_name: sci-jax
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # it would load from another host
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - README.md
  - Using it:
      - docs/camera.md
      - docs/patterns.md
      - docs/commands.md
      - docs/viewer.md
      - docs/cluster.md
      - docs/calibration.md
      - docs/files.md
      - docs/comparing.md
  - The method:
      - docs/refiner.md
      - docs/paper.md
      - docs/model-card.md
      - docs/performance.md
      - docs/experiments.md
  - Research:
      - docs/training.md
      - docs/extending.md
      - CONTRIBUTING.md
  - Reference:
      - docs/options.md
      - docs/api.md
      - docs/glossary.md
      - CHANGELOG.md
