#!/bin/sh
#SBATCH --ntasks=2
#SBATCH --signal=USR1@120
#
# Usage: sbatch train.sbatch python train.py
# The trainer should save a checkpoint on SIGTERM (scancel, pre-emption) and on SIGUSR1, which comes about two
# minutes before the time limit. Afterwards: trainbox report reports/JOB-*.json

mkdir -p reports

# Through srun, because Slurm warns only steps of a pre-emption. With exec, because on scancel a shell would die
# at once, and Slurm would end the job without waiting for its checkpoint.
exec srun trainbox run --report 'reports/%j-%r.json' -- "$@"
