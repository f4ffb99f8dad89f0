# GPU jobs on SLURM. slurm.yaml explains the optional settings. On a login node:
#   wsipipe segment slides/ -o results --cluster cluster/slurm-gpu.yaml
kind: slurm
queue: gpu

# One job. Its cores decode slides and outline nuclei, which takes far longer than the network:
# ask for the GPU's whole share of its node.
gpus: 1
cores: 16
memory: 32GB
walltime: "01:00:00"

max_jobs: 4

# To choose a type of GPU. A later directive overrides wsipipe's own --gres=gpu:1.
# job_extra_directives: ["--gres=gpu:h100:1"]
