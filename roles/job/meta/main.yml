---
galaxy_info:
  author: The jobyard maintainers
  description: Run a job file on the hosts of a play.
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
# A play may run several jobs.
allow_duplicates: true
dependencies: []
