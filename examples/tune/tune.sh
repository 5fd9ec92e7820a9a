#!/bin/bash
# Run the sweep, write its page, and fetch the best point's model. Options such as -i and -t go to every command.
set -e
job=$(dirname "$0")/job.yml
jobyard run "$job" "$@"
jobyard report "$job" --sort val_loss "$@"
jobyard report "$job" --sort val_loss -o tune.html "$@"
jobyard fetch "$job" --best val_loss -o results "$@"
