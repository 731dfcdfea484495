#!/bin/bash
# One task for each run of a study. Submit with:
#   sbatch --array=0-$(($(islands study study.toml --count) - 1)) study-array.sh study.toml
# Submit it again after a failure or a change: runs that are done and unchanged end at once.
#SBATCH --job-name=study
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=500M
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --output=study-%A-%a.log

# Load the Python that Islands was installed with, for example:
# module load python
# source ~/islands-env/bin/activate

# The script's arguments are passed to `islands study`.
study_command=(python -m islands study "${@:-study.toml}" --index "$SLURM_ARRAY_TASK_ID")

# Two minutes before the time limit the run checkpoints, and the task requeues itself.
is_expiring=
"${study_command[@]}" &
pid=$!
trap 'is_expiring=1; kill -USR1 "$pid"' USR1
# A trapped signal interrupts `wait`, so wait again until the run has exited.
while wait "$pid"; status=$?; [[ $status -gt 128 && $is_expiring == 1 ]]; do is_expiring=2; done

if [[ $status -eq 0 && $is_expiring ]] && "${study_command[@]}" --dry-run | grep -q -E ': 1 (begun|new)$'; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
