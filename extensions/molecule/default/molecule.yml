---
# The collection is used in place, so there is nothing to install first.
prerun: false

ansible:
  cfg:
    connection:
      pipelining: true
    defaults:
      display_skipped_hosts: false
  env:
    ANSIBLE_COLLECTIONS_PATH: ${MOLECULE_PROJECT_DIRECTORY}/collections
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory/hosts.yml

scenario:
  test_sequence:
    - destroy
    - converge
    - idempotence
    - verify
    - destroy
