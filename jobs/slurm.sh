#!/bin/bash
# Submit with: sbatch french-flag.slurm.sh
# Two minutes before the time limit it checkpoints and requeues itself, until the run has finished.
#SBATCH --job-name=french-flag
#SBATCH --ntasks=64
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=500M
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=french-flag-%j.log

# Load the MPI and the Python that Islands was installed with, for example:
# module load openmpi python
# source ~/islands-env/bin/activate

EXPERIMENT=french-flag.toml
RUN=runs/french-flag-$SLURM_JOB_ID
LAUNCH=${LAUNCH:-mpirun}  # or: srun --mpi=pmix

# The request goes through the run directory, since launchers differ in how they forward signals.
is_expiring=
trap 'is_expiring=1; python -m islands stop "$RUN"' USR1

$LAUNCH python -m islands run "$EXPERIMENT" --out "$RUN" --continue &
pid=$!
# A trapped signal interrupts `wait`, so wait again until the job has exited.
while wait "$pid"; status=$?; [[ $status -gt 128 && $is_expiring == 1 ]]; do is_expiring=2; done

if [[ $status -eq 0 && $is_expiring ]] &&
    python -m islands status "$RUN" --json | grep -q '"state":"stopped"'; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
