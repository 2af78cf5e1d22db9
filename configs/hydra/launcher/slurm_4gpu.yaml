# Four GPUs a job, with a rank on each. hydra.launcher.nodes=2 makes it eight, on two nodes.
defaults:
  - slurm_1gpu

gpus_per_node: 4
tasks_per_node: ${.gpus_per_node}
mem_gb: 64
