---
site_name: jobyard
site_dir: .build/site
use_directory_urls: false  # The site then also opens from disk.
hooks: [docs/mkdocs_hook.py]
watch: [README.md, CHANGELOG.md]
theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false  # Each reader's browser would load it from another site.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
# Paths start at the repository's root. The hook fills the reference from docs/reference/README.md.
nav:
  - Home: README.md
  - Guides:
      - docs/guides/first-job.md
      - docs/guides/long-training.md
      - docs/guides/sweep.md
      - docs/guides/python-functions.md
      - docs/guides/ansible-play.md
      - docs/guides/moving.md
  - Concepts: docs/concepts.md
  - Reference:
      - All pages: docs/reference/README.md
  - Contributing:
      - docs/contributing/architecture.md
      - docs/contributing/back-ends.md
      - docs/contributing/testing.md
  - Changelog: CHANGELOG.md
