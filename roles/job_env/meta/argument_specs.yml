---
argument_specs:
  main:
    short_description: Write a file of environment variables that a shell can source
    description:
      - Values are quoted, so the shell expands nothing in them. The file has mode 0600.
    author: The jobyard maintainers
    options:
      job_env_path:
        description: The file to write. Missing folders above it are made.
        type: path
        required: true
      job_env_vars:
        description: Names and their values, text or numbers. They override the inventory's C(jobyard_env) key by key.
        type: dict
        default: {}
      job_env_template:
        description:
          - A Jinja2 template to render instead of the C(export) lines.
          - It gets C(job_env_entries), a list of mappings with C(name) and C(value), sorted by name.
        type: str
        default: ""
