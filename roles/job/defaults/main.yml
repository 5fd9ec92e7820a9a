---
job_target: ""
job_set: []
job_again: false
job_wait: true
