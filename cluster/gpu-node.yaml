# This machine, with several GPUs.
#   wsipipe segment slides/ -o results --cluster cluster/gpu-node.yaml
#
# wsipipe uses every GPU that it finds even without a file. With this one it stops if there are
# too few, instead of going on slowly. CUDA_VISIBLE_DEVICES chooses which ones.
kind: local

# One worker process for each GPU.
gpus: 4

# Shared out among the workers as threads. The default is all that this process may use.
# cores: 64
