#!/bin/bash
# Starts a Ray cluster on the nodes of a Slurm job, and trains on it. Submitting it again resumes.
# From an activated environment that all nodes share:
#
#   sbatch examples/slurm.sh examples/alfworld.toml --out /shared/runs/alfworld --scale.learners 16
#
#SBATCH --job-name=skillrise
#SBATCH --nodes=2
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --requeue
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
ip_of() {
  # A node may list its own name under a loopback address, which the others cannot reach.
  getent ahostsv4 "$1" | awk '$1 !~ /^127\./ && !found++ { print $1 } END { exit !found }' ||
    hostname -I | awk '{ print $1 }'
}
address="$(ip_of "${nodes[0]}"):${RAY_PORT:-6379}"

# Without a token, whoever reaches a node could run code as you.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN

# Slurm ends these when the script does.
start_ray() {
  srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" --nodelist="$1" \
    ray start --block --disable-usage-stats --num-cpus="$SLURM_CPUS_ON_NODE" \
    --node-ip-address="$(ip_of "$1")" "${@:2}" &
}

start_ray "${nodes[0]}" --head --port="${address##*:}" --include-dashboard=false
timeout 600 bash -c "until (: </dev/tcp/${address/://}) 2>/dev/null; do sleep 1; done"
for node in "${nodes[@]:1}"; do
  start_ray "$node" --address="$address"
done
timeout 600 python - "$address" "${#nodes[@]}" <<'WAIT'
import sys, time, ray
ray.init(sys.argv[1], logging_level="ERROR")
while len(ray.nodes()) < int(sys.argv[2]):
    time.sleep(1)
WAIT

skillrise train "$@" --resume --scale.ray_address "$address"
