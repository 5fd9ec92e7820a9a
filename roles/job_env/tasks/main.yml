---
# Argument specs let "A=1" pass for a mapping, and hand it on unconverted.
- name: Require mappings
  ansible.builtin.assert:
    that: job_env_vars is mapping and __job_env_site is mapping
    fail_msg: >-
      {{ 'jobyard_env' if job_env_vars is mapping else 'job_env_vars' }} is not a mapping. Write {NAME: value}.
    quiet: true

- name: Require names that a shell accepts
  ansible.builtin.assert:
    that: __job_env_invalid == []
    fail_msg: >-
      job_env: not a variable name: {{ __job_env_invalid | map('to_json') | join(', ') }}.
      Use letters, digits and _, with no digit first, and quote a name such as ON or NO.
    quiet: true
  vars:
    __job_env_names: "{{ __job_env_entries | map(attribute='name') }}"
    __job_env_valid: '{{ __job_env_names | select("string") | select("match", "[A-Za-z_][A-Za-z0-9_]*\Z") }}'
    __job_env_invalid: "{{ __job_env_names | reject('in', __job_env_valid) }}"

# The messages hold names only, since a value may be a secret.
- name: Require values that are text or numbers
  ansible.builtin.assert:
    that: __job_env_invalid == []
    fail_msg: >-
      job_env: neither text nor a number: {{ __job_env_invalid | map(attribute='name') | join(', ') }}.
      Put the value in quotes.
    quiet: true
  vars:
    # Jinja2's test "number" would let true and false through.
    __job_env_invalid: >-
      {{ __job_env_entries | rejectattr('value', 'string') | rejectattr('value', 'integer')
      | rejectattr('value', 'float') }}

- name: Require values without a NUL byte
  ansible.builtin.assert:
    that: __job_env_invalid == []
    fail_msg: >-
      job_env: a NUL byte, which no environment can hold: {{ __job_env_invalid | map(attribute='name') | join(', ') }}.
      Encode the value, as base64 for example.
    quiet: true
  vars:
    __job_env_invalid: '{{ __job_env_entries | selectattr("value", "string") | selectattr("value", "search", "\x00") }}'

# No mode: the folder may exist, and be the user's home or /tmp.
- name: Make the folder  # noqa: risky-file-permissions
  ansible.builtin.file:
    path: "{{ job_env_path | dirname or '.' }}"
    state: directory

- name: Write the environment file
  ansible.builtin.template:
    src: "{{ job_env_template or 'jobyard_exports.j2' }}"
    dest: "{{ job_env_path }}"
    mode: "0600"
  vars:
    job_env_entries: "{{ __job_env_entries | sort(attribute='name', case_sensitive=true) }}"
