---
galaxy_info:
  author: The jobyard maintainers
  description: Write a file of environment variables that a shell can source.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
# A play may write several files.
allow_duplicates: true
dependencies: []
