# Open MPI. The job's command, such as [mpirun, ./train], runs on the launcher, and its ranks on the nodes.
# The image needs mpirun, ssh and sshd. It may run as any user.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: mpi-distributed
  labels:
    trainyard.dev/framework: mpi
spec:
  mlPolicy:
    numNodes: 1
    mpi: {}
  roles:
  - name: node
    completePolicy: None
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: mpioperator/openmpi:v0.7.0
                  command:
                  - sh
                  - -ec
                  # An SSH session starts with an empty environment, so it is handed the container's.
                  # StrictModes would refuse the key's folder, whose mode the kubelet sets.
                  - |
                    [ "$$(id -u)" != 0 ] || mkdir -p /run/sshd
                    (umask 077 && export -p >/etc/mpi-ssh/variables)
                    exec "$$(PATH=$PATH:/usr/sbin command -v sshd)" -De -f /dev/null -p 2222 -h /etc/mpi-ssh/id_rsa \
                      -o AuthorizedKeysFile=/etc/mpi-ssh/authorized_keys \
                      -o AuthenticationMethods=publickey -o StrictModes=no -o PidFile=none \
                      -o 'ForceCommand=. /etc/mpi-ssh/variables; eval "$SSH_ORIGINAL_COMMAND"'
                  ports:
                  - containerPort: 2222
                  readinessProbe:
                    # A probe that connected would fill sshd's log with broken handshakes. 08AE is 2222.
                    exec: {command: [grep, -q, ':08AE 0*:0000 0A', /proc/net/tcp]}
                    periodSeconds: 2
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
      - name: launcher
        dependsOn:
        - {name: node, status: Ready}
        template:
          metadata:
            labels:
              trainyard.dev/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: mpioperator/openmpi:v0.7.0
                  env:
                  - {name: OMPI_ALLOW_RUN_AS_ROOT, value: "1"}
                  - {name: OMPI_ALLOW_RUN_AS_ROOT_CONFIRM, value: "1"}
                  - name: PRTE_MCA_plm_ssh_args
                    value: -p 2222 -i /etc/mpi-ssh/id_rsa -o ConnectionAttempts=10 -o StrictHostKeyChecking=yes -o UserKnownHostsFile=/etc/mpi-ssh/job_known_hosts
                  - {name: OMPI_MCA_plm_rsh_args, value: $(PRTE_MCA_plm_ssh_args)}
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
