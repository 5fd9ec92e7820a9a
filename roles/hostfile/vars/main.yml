---
# The prefix keeps these from hiding a user's template: Ansible searches the role's folder first.
__hostfile_templates:
  plain: jobyard_plain.j2
  openmpi: jobyard_slots.j2
  deepspeed: jobyard_slots.j2
  mpich: jobyard_mpich.j2
  singa: jobyard_singa.j2

__hostfile_hostvars: "{{ hostfile_hosts | map('extract', hostvars) }}"
__hostfile_slots: "{{ __hostfile_hostvars | map(attribute='hostfile_slots', default=hostfile_slots) | map('string') }}"

__hostfile_entries: >-
  {%- set entries = [] -%}
  {%- for name, host, slots in hostfile_hosts | zip(__hostfile_hostvars, __hostfile_slots) -%}
  {%- set address = host.get('jobyard_address') or host.get('ansible_host') or name -%}
  {%- set _ = entries.append({'name': name, 'address': address, 'slots': slots | int}) -%}
  {%- endfor -%}
  {{ entries }}
