# CPU jobs on PBS Professional or OpenPBS. slurm.yaml explains the optional settings.
# On a login node:
#   wsipipe segment slides/ -o results --cluster cluster/pbs.yaml
kind: pbs

# One job, asked for as select=1:ncpus=8:mem=...; `gpus: 1` adds ngpus=1.
cores: 8
memory: 12GB
walltime: "01:00:00"

max_jobs: 25

# queue: workq
# account: my-project

# Torque asks for resources in other words:
# job_directives_skip: ["select="]
# job_extra_directives: ["-l nodes=1:ppn=8,mem=12gb"]

# PBS jobs don't inherit your environment. This passes it on, object-store keys included:
# job_extra_directives: ["-V"]
