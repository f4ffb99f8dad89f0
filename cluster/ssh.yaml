# Machines that you can reach with `ssh HOST` without typing a password. They need the same
# wsipipe as this one, and the slides and the output folder under the same paths.
#   wsipipe segment slides/ -o results --cluster cluster/ssh.yaml
kind: ssh

# Names as `ssh` takes them, so ~/.ssh/config applies. To work here too, list this machine.
hosts:
  - node1
  - me@node2

# The cores to use on each host. A host's GPUs are used unless you give --device cpu.
cores: 16

# ssh_options: ["-p", "2222"]
# python: /path/to/env/bin/python    # default: the path of the one that runs wsipipe here

# The hosts connect back to this machine, at its host name's address and a free port, unless:
# interface: eth0
# host: 10.0.0.5
# port: 8786
