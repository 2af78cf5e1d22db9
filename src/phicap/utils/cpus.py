"""How many processors a job has been given."""

import os

from joblib import cpu_count


def allowed_cpus() -> int:
    """Returns the fewest CPUs that the process's affinity, its container and Slurm allow."""
    cpus: int = cpu_count()
    slurm = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cpus, int(slurm)) if slurm else cpus
