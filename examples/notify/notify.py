"""Post a run's end to a chat's incoming webhook, as {"text": "…"}.

The URL is a secret. It comes from the environment, since other users of a host can read a command line.
"""

import json
import os
import sys
import urllib.request

text = f"{os.environ['JOB_NAME']}: {os.environ['JOB_STATE']}"
if os.environ["JOB_REASON"]:
    text += f" ({os.environ['JOB_REASON']})"
if os.environ["JOB_EXIT_CODE"] not in ("", "0"):
    text += f", exit code {os.environ['JOB_EXIT_CODE']}"

body, headers = json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
try:
    urllib.request.urlopen(urllib.request.Request(os.environ["WEBHOOK_URL"], body, headers), timeout=20).close()
except (OSError, ValueError) as error:
    sys.exit(f"The webhook did not take the message: {error}")
