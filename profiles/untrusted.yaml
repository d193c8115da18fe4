# Code that you have not read. It can still read every file that you can: add `--user nobody` if you are root.
version: 1

# It writes only to its own /tmp and /dev/shm, and to the volumes that you give it.
read-only: true

# It reaches neither the network nor the services on the host's loopback interface.
network: none

# It cannot see, signal or trace other processes. Unlike `auto`, this is refused where it cannot be had.
pid: private

# It cannot attach to other programs' System V shared memory or message queues.
ipc: private

# A read-only mount still lets it connect to a socket, and those of Docker and systemd give the whole machine.
tmpfs: /run

# As root it keeps none of root's powers.
cap-drop: ALL

# A fork bomb stops here. It is far above the processes and threads of a real job.
pids-limit: 4096
