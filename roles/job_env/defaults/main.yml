---
job_env_vars: {}
job_env_template: ""
