#!/bin/bash
# sbatch examples/abinitio.sbatch particles.star --diameter 160 --out run
#
# Activate jaxem's environment first, and add your cluster's partition and account.
#SBATCH --job-name=jaxem
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=2:00:00
# A pre-empted job starts again, resumes from its checkpoint, and adds to the same log.
#SBATCH --requeue
#SBATCH --open-mode=append

# The tasks find each other, and each uses all GPUs of its node.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" jaxem abinitio "$@"
