# DeepSpeed under Open MPI, for jobs that were written for Kubeflow's runtime of this name. The job's command, such as
# [mpirun, python, train.py], runs on the launcher, which is one of the nodes. Both roles run as the image's mpiuser,
# even if a job patches the pod's user, since Open MPI refuses root.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: deepspeed-distributed
  labels:
    trainyard.dev/framework: deepspeed
spec:
  mlPolicy:
    numNodes: 1
    mpi:
      runLauncherAsNode: true
      sshAuthMountPath: /home/mpiuser/.ssh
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
                securityContext: {runAsUser: 1000, fsGroup: 1000}
                containers:
                - name: node
                  image: ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0
                  securityContext: {runAsUser: 1000}
                  command:
                  - sh
                  - -ec
                  # The same sshd as mpi-distributed's, which says why.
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
                securityContext: {runAsUser: 1000, fsGroup: 1000}
                containers:
                - name: node
                  image: ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0
                  securityContext: {runAsUser: 1000}
                  env:
                  - name: PRTE_MCA_plm_ssh_args
                    value: -p 2222 -i /etc/mpi-ssh/id_rsa -o ConnectionAttempts=10 -o StrictHostKeyChecking=yes -o UserKnownHostsFile=/etc/mpi-ssh/job_known_hosts
                  - {name: OMPI_MCA_plm_rsh_args, value: $(PRTE_MCA_plm_ssh_args)}
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
