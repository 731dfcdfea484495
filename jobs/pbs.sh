#!/bin/bash
# Submit with: qsub french-flag.pbs.sh
# Before the time limit it checkpoints and submits itself again, until the run has finished.
#PBS -N french-flag
#PBS -l select=2:ncpus=32:mpiprocs=32
#PBS -l walltime=12:00:00
#PBS -r y
#PBS -j oe

cd "$PBS_O_WORKDIR" || exit 1

# Load the MPI and the Python that Islands was installed with, for example:
# module load openmpi python
# source ~/islands-env/bin/activate

SCRIPT=french-flag.pbs.sh
EXPERIMENT=french-flag.toml
RUN=${RUN:-runs/french-flag-${PBS_JOBID%%.*}}
LAUNCH=${LAUNCH:-mpirun}
# PBS warns only seconds before it kills, so the job ends by itself. Keep this below the walltime.
TIME=${TIME:-11:55:00}

# `qsig -s USR1` checkpoints and resubmits. SIGTERM, which qdel sends too, only checkpoints.
signalled=
trap 'signalled=1 should_resubmit=1; python -m islands stop "$RUN"' USR1
trap 'signalled=1; python -m islands stop "$RUN"' TERM

$LAUNCH python -m islands run "$EXPERIMENT" --out "$RUN" --continue --time "$TIME" &
pid=$!
# A trapped signal interrupts `wait`, so wait again until the job has exited.
while wait "$pid"; status=$?; [[ $status -gt 128 && $signalled ]]; do signalled=; done

run_status=$(python -m islands status "$RUN" --json)
if [[ $status -eq 0 && $run_status == *'"state":"stopped"'* ]] &&
    [[ ${should_resubmit:-} || $run_status == *'"reason":"--time"'* ]]; then
    qsub -v "RUN=$RUN" "$SCRIPT"
fi
exit "$status"
