---
# As YAML, this documents the action plugin without putting it into ansible-doc's list of modules.
DOCUMENTATION:
  module: _call
  author: The jobyard maintainers
  version_added: 0.2.0
  short_description: Private to the role job and the playbooks
  description: Is their one task. Do not call it from a play of your own, since it may change in any release.
