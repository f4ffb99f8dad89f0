# CPU jobs on SLURM. On a login node:
#   wsipipe segment slides/ -o results --cluster cluster/slurm.yaml
kind: slurm

# One job. It runs a worker on each core; allow 1.5 GB for each.
cores: 8
memory: 12GB
# Short jobs start sooner. Their workers retire in good time, and new jobs take over.
walltime: "01:00:00"

# Jobs are submitted as the work needs them, up to this many at a time.
max_jobs: 25

# queue: short                  # the partition
# account: my-project
# job_extra_directives: ["--qos=normal", "--constraint=avx2"]
# job_directives_skip: ["--mem"]                 # where the site forbids a directive
# job_script_prologue: ["module load python"]    # shell lines that run before the workers
# python: /path/to/env/bin/python                # default: the one that runs wsipipe here

# Workers reach this machine at its host name's address, unless you give one of these.
# interface: ib0
# host: login1.internal

# Every node must see this folder. It holds the run's key and the jobs' logs until the run ends.
# shared_temp_directory: ~/.cache/wsipipe
# log_directory: logs           # keeps the logs
