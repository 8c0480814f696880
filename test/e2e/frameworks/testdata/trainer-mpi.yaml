# A runtime of Kubeflow Trainer with no trainer label and an sshd of its own. Its launcher copies the key, and writes out a node's name.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: ring}
spec:
  mlPolicy:
    mpi: {sshAuthMountPath: /home/mpiuser/.ssh}
  template:
    spec:
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
      - name: launcher
        template:
          spec:
            template:
              spec:
                securityContext: {runAsUser: 1000}
                volumes: [{name: private, emptyDir: {}}]
                initContainers:
                - name: copy
                  image: &image ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0
                  command: [install, -m600, /keys/id_rsa, /private/key]
                  volumeMounts: [{name: mpi-ssh-auth, mountPath: /keys}, {name: private, mountPath: /private}]
                containers:
                - name: node
                  image: *image
                  command:
                  - sh
                  - -ec
                  - |
                    until [ -e /private/go ]; do sleep 0.2; done
                    export PRTE_MCA_plm_ssh_args="-p 2222 -i /private/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectionAttempts=30"
                    ssh $PRTE_MCA_plm_ssh_args ring-node-0-1.ring 'echo reached $(hostname)'
                    mpirun --prtemca prte_launch_agent "$(command -v prted)" "$(command -v python)" -c 'from mpi4py import MPI; print(f"sum={MPI.COMM_WORLD.allreduce(MPI.COMM_WORLD.rank + 1)}")'
                  volumeMounts: [{name: private, mountPath: /private}]
      - name: node
        template:
          spec:
            parallelism: 2
            template:
              spec:
                securityContext: {runAsUser: 1000}
                containers:
                - name: node
                  image: *image
                  command: [sh, -c, 'exec "$(command -v sshd)" -De -f /dev/null -p 2222 -h /home/mpiuser/.ssh/id_rsa -o StrictModes=no -o PidFile=none']
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: ring}
spec:
  runtimeRef: {name: ring, kind: TrainingRuntime}
