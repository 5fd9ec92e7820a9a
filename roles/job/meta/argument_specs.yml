---
argument_specs:
  main:
    short_description: Run a job file on the play's hosts
    description:
      - Submits the job once, and by default follows it to its end. The record is left in C(job_result.job).
      - For a file of several jobs, the records are left in C(job_result.jobs).
      - Every host of the target is asked for the job first, so a reordered group does not run it twice.
    author: The jobyard maintainers
    options:
      job_file:
        description: The job file. A relative path starts at the current folder. One named C(*.j2) is a template.
        type: str
        required: true
      job_target:
        description: A host or group that takes the place of the file's target. With neither, the play's hosts are used.
        type: str
        default: ""
      job_set:
        description: Settings over the file's, such as V(resources.memory=64G).
        type: list
        elements: str
        default: []
      job_again:
        description: Start a new run although the same job has succeeded.
        type: bool
        default: false
      job_wait:
        description: Follow the log until the job ends, and fail unless it succeeded.
        type: bool
        default: true
