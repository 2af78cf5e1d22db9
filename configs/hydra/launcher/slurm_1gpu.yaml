# One GPU a job. Add your cluster's own, such as hydra.launcher.partition=gpu.
defaults:
  - submitit_slurm

name: phicap
gpus_per_node: 1
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
max_num_timeout: 20  # how often a job that reaches that limit is requeued
