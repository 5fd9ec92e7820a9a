# Posts to a chat when the run has ended, however it ended:
#   WEBHOOK_URL=https://chat.example.org/hooks/… jobyard run -d examples/notify/job.yml
name: notify
workdir: .
secrets: [WEBHOOK_URL]
run: sleep 3
hooks:
  on_end: python3 notify.py
