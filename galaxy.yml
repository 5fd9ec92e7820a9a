---
namespace: jobyard
name: core
version: 0.2.0
readme: README.md
authors:
  - The jobyard maintainers
description: One job file, run on any cluster in an Ansible inventory. No server, no root, safe to repeat.
# Galaxy requires an address. This one is reserved for examples, and stands until the project has a home.
repository: https://example.org/jobyard
license:
  - GPL-3.0-or-later
tags:
  - infrastructure
  - linux
  - tools
  - hpc
build_ignore:
  - .*
  - "*.tar.gz"
  - "*/__pycache__"
  - Makefile
  - benchmarks
  - collections
  - dist
  - extensions
  - hatch_build.py
  - hydra_plugins
  - mkdocs.yml
  - pyproject.toml
  - python_driver
  - run_job.yml
  - site
  - tests
