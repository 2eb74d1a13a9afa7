#!/bin/bash
# One replica for each task. Arguments go to `envwire serve`, and the addresses to envwire-JOBID.address:
#   sbatch --ntasks=16 deploy/slurm/envwire.sbatch --config catalogue.toml
# The job inherits your PATH, ENVWIRE_KEY and ENVWIRE_TOKEN. Never give those two to --export, which others can read.
#SBATCH --job-name=envwire
#SBATCH --ntasks=2
#SBATCH --cpus-per-task=4
#SBATCH --mem-per-cpu=4G
#SBATCH --time=24:00:00
#SBATCH --no-kill
set -euo pipefail

# Jobs that share a node get ports of their own, below those that Linux hands out.
export ENVWIRE_FIRST_PORT=${ENVWIRE_FIRST_PORT:-$((20000 + SLURM_JOB_ID % 100 * 100))}

address() {
    echo "$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+'):$((ENVWIRE_FIRST_PORT + SLURM_LOCALID))"
}

# A replica that is killed comes back at the same address. One that cannot start says why, and ends its task.
replica() {
    until envwire serve "$@" --listen "0.0.0.0:$((ENVWIRE_FIRST_PORT + SLURM_LOCALID))"; do
        local status=$?
        ((status > 128)) || return $status
        sleep 1
    done
}

export -f address replica
file=envwire-$SLURM_JOB_ID.address
trap 'rm -f "$file"' EXIT
srun=(srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --no-kill --kill-on-bad-exit=0 --wait=0)

"${srun[@]}" bash -c address | paste --serial --delimiters=, >"$file.draft"
mv "$file.draft" "$file"
"${srun[@]}" --label bash -c 'replica "$@"' replica "$@"
