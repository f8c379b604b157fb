#!/bin/bash
# The pipeline on several nodes: `sbatch scripts/repro.sbatch`, with the environment active.
# A requeued job goes on from the work in .scratch/.
#SBATCH --job-name=ovsgt
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --time=02:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail

export HF_HUB_OFFLINE=1  # Run `ovsgt fetch` once beforehand.
# srun does not inherit --cpus-per-task from the job.
export OVSGT_LAUNCHER="srun --cpus-per-task=$SLURM_CPUS_PER_TASK
  torchrun --nnodes=$SLURM_NNODES --nproc-per-node=gpu
  --rdzv-backend=c10d --rdzv-endpoint=$(hostname):29500 --rdzv-id=$SLURM_JOB_ID"

trap 'scontrol requeue "$SLURM_JOB_ID"' USR1  # Shortly before the time limit.
dvc repro &
wait $!
