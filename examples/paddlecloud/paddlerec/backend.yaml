engine:
  backend: PaddleCloud
  workspace: .
  submit_scrpit: "{workspace}/submit.sh"
  submit:
    jobname: ctr_model
    cluster: MY-CLUSTER
    group: research
    version: paddle-fluid-v1.7.1
    priority: normal
    nodes: 2
    config: "{workspace}/config.ini"
    # Without these two, the client uses its own configuration.
    ak: MY-ACCESS-KEY
    sk: MY-SECRET-KEY
