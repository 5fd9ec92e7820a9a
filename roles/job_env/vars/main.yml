---
__job_env_site: "{{ jobyard_env if jobyard_env is defined else {} }}"
__job_env_entries: "{{ __job_env_site | combine(job_env_vars) | dict2items(key_name='name') }}"
