# What Kubeflow Trainer 2.4.0 built for cases.yaml. `make test-trainer RECORD=1` rewrites this file.
Kubeflow's deepspeed-distributed:
  hostfile: j-launcher-0-0.j slots=4, j-node-0-0.j slots=4, j-node-0-1.j slots=4
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher waits for: '[{"name":"node","status":"Ready"}]'
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "4"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "4"
  launcher/node command: '["mpirun","python","fit.py"]'
  launcher/node image: ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /home/mpiuser/.ssh: the key
  launcher/node resources: nvidia.com/gpu=4
  launcher/node user: "1000"
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["/usr/sbin/sshd","-De","-f","/home/mpiuser/.sshd_config"]'
  node/node image: ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0
  node/node mount /home/mpiuser/.ssh: the key
  node/node resources: nvidia.com/gpu=4
  node/node user: "1000"
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
Kubeflow's jax-distributed:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $JAX_COORDINATOR_ADDRESS: j-node-0-0.j:29500
  node/node $JAX_NUM_PROCESSES: "2"
  node/node $JAX_PROCESS_ID: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node image: nvcr.io/nvidia/jax:25.10-py3
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
Kubeflow's mlx-distributed:
  hostfile: j-launcher-0-0.j slots=1, j-node-0-0.j slots=1
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher waits for: '[{"name":"node","status":"Ready"}]'
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "1"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "1"
  launcher/node image: ghcr.io/kubeflow/trainer/mlx-runtime:v2.4.0
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /home/mpiuser/.ssh: the key
  launcher/node user: "1000"
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["/usr/sbin/sshd","-De","-f","/home/mpiuser/.sshd_config"]'
  node/node image: ghcr.io/kubeflow/trainer/mlx-runtime:v2.4.0
  node/node mount /home/mpiuser/.ssh: the key
  node/node user: "1000"
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
Kubeflow's torch-distributed:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "2"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node command: '["python","fit.py"]'
  node/node image: mine
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
Kubeflow's xgboost-distributed:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $DMLC_NUM_WORKER: "2"
  node/node $DMLC_TASK_ID: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $DMLC_TRACKER_PORT: "29500"
  node/node $DMLC_TRACKER_URI: j-node-0-0.j
  node/node image: ghcr.io/kubeflow/trainer/xgboost-runtime:v2.4.0
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
an initializer that downloads outside /workspace:
  dataset-initializer pods: "1"
  dataset-initializer restarts: OnFailure 6
  dataset-initializer scheduler: default-scheduler
  dataset-initializer/dataset-initializer $A: a
  dataset-initializer/dataset-initializer $STORAGE_URI: gopher://data
  dataset-initializer/dataset-initializer envFrom: '[{"secretRef":{"name":"token"}}]'
  dataset-initializer/dataset-initializer image: prepare
  dataset-initializer/dataset-initializer mount /data: '{"persistentVolumeClaim":{"claimName":"initializer-j"}}'
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node waits for: '[{"name":"dataset-initializer","status":"Complete"}]'
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node image: i
  node/node mount /data: '{"persistentVolumeClaim":{"claimName":"initializer-j"}}'
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
an initializer with a program of its own and no URI:
  dataset-initializer pods: "1"
  dataset-initializer restarts: OnFailure 6
  dataset-initializer scheduler: default-scheduler
  dataset-initializer/dataset-initializer image: prepare
  dataset-initializer/dataset-initializer mount /data: '{"persistentVolumeClaim":{"claimName":"initializer-j"}}'
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node waits for: '[{"name":"dataset-initializer","status":"Complete"}]'
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node image: i
  node/node mount /data: '{"persistentVolumeClaim":{"claimName":"initializer-j"}}'
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
jax:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $JAX_COORDINATOR_ADDRESS: j-node-0-0.j:29500
  node/node $JAX_NUM_PROCESSES: "2"
  node/node $JAX_PROCESS_ID: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node command: '["train","--fast"]'
  node/node image: i
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
mpi:
  hostfile: j-node-0-0.j slots=2, j-node-0-1.j slots=2, j-node-0-2.j slots=2
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "2"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "2"
  launcher/node command: '["mpirun","b"]'
  launcher/node image: mine
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /root/.ssh: the key
  node pods: "3"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["sshd"]'
  node/node image: mine
  node/node mount /root/.ssh: the key
  node/node resources: nvidia.com/gpu=2
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi on a device without gpu in its name:
  hostfile: j-node-0-0.j slots=1
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "1"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "1"
  launcher/node command: '["mpirun","a"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /root/.ssh: the key
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["sshd"]'
  node/node image: i
  node/node mount /root/.ssh: the key
  node/node resources: habana.ai/gaudi=8
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi sized by its template:
  hostfile: j-node-0-0.j slots=1, j-node-0-1.j slots=1, j-node-0-2.j slots=1, j-node-0-3.j
    slots=1
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "1"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "1"
  launcher/node command: '["mpirun","a"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /root/.ssh: the key
  node pods: "4"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["sshd"]'
  node/node image: i
  node/node mount /root/.ssh: the key
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi with Trainer's volumes written out:
  hostfile: j-node-0-0.j slots=1
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/copy image: i
  launcher/copy mount /hosts: the hostfile
  launcher/copy mount /keys: the key
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "1"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "1"
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /root/.ssh: the key
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node waits for: '[{"name":"launcher","status":"Ready"}]'
  node/node command: '["sshd"]'
  node/node image: i
  node/node mount /root/.ssh: the key
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi with a launcher and no other role:
  hostfile: j-launcher-0-0.j slots=4
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "4"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "4"
  launcher/node command: '["mpirun","a"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /root/.ssh: the key
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi with containers of other names:
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/mpi command: '["start.sh"]'
  launcher/mpi image: i
  node pods: "3"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/mpi command: '["start.sh"]'
  node/mpi image: i
  restarts: "0"
  subdomain: j
  succeeds: All of []
  worker pods: "2"
  worker restarts: OnFailure 6
  worker scheduler: default-scheduler
  worker/mpi command: '["start.sh"]'
  worker/mpi image: i
mpi with no trainer label:
  hostfile: j-node-0-0.j slots=1, j-node-0-1.j slots=1
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "1"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "1"
  launcher/node command: '["mpirun","a"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /root/.ssh: the key
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["sshd"]'
  node/node image: i
  node/node mount /root/.ssh: the key
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi with the label on both roles:
  hostfile: j-node-0-0.j slots=1, j-node-0-1.j slots=1
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $A: a
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "1"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "1"
  launcher/node command: '["start.sh"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /root/.ssh: the key
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $A: a
  node/node command: '["start.sh"]'
  node/node image: i
  node/node mount /root/.ssh: the key
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi with the label on the nodes:
  hostfile: j-node-0-0.j slots=1, j-node-0-1.j slots=1
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "1"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "1"
  launcher/node command: '["mpirun","a"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /root/.ssh: the key
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $A: a
  node/node command: '["sshd","-p","2222"]'
  node/node image: i
  node/node mount /root/.ssh: the key
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi with the launcher as a node:
  hostfile: j-launcher-0-0.j slots=2, j-node-0-0.j slots=2, j-node-0-1.j slots=2
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $A: a
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "2"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "2"
  launcher/node command: '["mpirun","a"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /home/u/.ssh: the key
  launcher/node resources: cpu=2
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $A: a
  node/node command: '["sshd"]'
  node/node image: i
  node/node mount /home/u/.ssh: the key
  node/node resources: cpu=2
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi with the launcher as a node and no size:
  hostfile: j-launcher-0-0.j slots=2, j-node-0-0.j slots=2
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "2"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "2"
  launcher/node command: '["mpirun","a"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /home/u/.ssh: the key
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["sshd"]'
  node/node image: i
  node/node mount /home/u/.ssh: the key
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
mpi with the launcher as the one node:
  hostfile: j-launcher-0-0.j slots=3, j-node-0-0.j slots=3
  launcher pods: "1"
  launcher restarts: OnFailure 6
  launcher scheduler: default-scheduler
  launcher/node $OMPI_MCA_orte_default_hostfile: /etc/mpi/hostfile
  launcher/node $OMPI_MCA_orte_keep_fqdn_hostnames: "true"
  launcher/node $OMPI_MCA_orte_set_default_slots: "3"
  launcher/node $OMPI_MCA_plm_rsh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_plm_ssh_args: -o ConnectionAttempts=10
  launcher/node $PRTE_MCA_prte_default_hostfile: /etc/mpi/hostfile
  launcher/node $PRTE_MCA_prte_keep_fqdn_hostnames: "false"
  launcher/node $PRTE_MCA_prte_set_default_slots: "3"
  launcher/node command: '["mpirun","a"]'
  launcher/node image: i
  launcher/node mount /etc/mpi: the hostfile
  launcher/node mount /home/u/.ssh: the key
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["sshd"]'
  node/node image: i
  node/node mount /home/u/.ssh: the key
  restarts: "0"
  subdomain: j
  succeeds: All of [launcher]
no framework:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["train","--slow"]'
  node/node image: i
  restarts: "0"
  subdomain: j
  succeeds: All of []
patches of volumes and mounts:
  node account: tuner
  node label team: a
  node nodeSelector: '{"pool":"fast"}'
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node image: i
  node/node mount /data: '{"persistentVolumeClaim":{"claimName":"other","readOnly":true}}
    train read-only'
  node/node mount /dev/shm: '{"emptyDir":{"medium":"Memory","sizeLimit":"1Gi"}}'
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
policies of the template:
  node affinity: '{"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{"labelSelector":{"matchLabels":{"trainer.kubeflow.org/trainjob-ancestor-step":"trainer"}},"topologyKey":"zone"}]}}'
  node deadline: "600"
  node label trainer.kubeflow.org/trainjob-ancestor-step: trainer
  node pods: "2"
  node restarts: Never 2
  node scheduler: default-scheduler
  node waits for: '[{"name":"server","status":"Ready"}]'
  node/node $STEP: metadata.labels['trainer.kubeflow.org/trainjob-ancestor-step']
  node/node image: i
  restarts: "3"
  server pods: "4"
  server restarts: OnFailure 6
  server scheduler: default-scheduler
  server/node command: '["train","--fast"]'
  server/node image: i
  subdomain: shared
  succeeds: Any of [node]
torch on CPUs:
  node pods: "3"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $LEADER: j-node-0-0.j
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "3"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "3"
  node/node command: '["python","fit.py","--fast"]'
  node/node image: mine
  node/node ports: '[29500]'
  node/node resources: cpu=2500m
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch on GPUs:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "2"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: auto
  node/node command: '["train","--fast"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: nvidia.com/gpu=4
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch on a device without gpu in its name:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "2"
  node/node command: '["train","--fast"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: cpu=2 nvidia.com/mig-1g.5gb=1
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch on the host's network:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "2"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node image: i
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch whose template has a size of its own:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node command: '["train","--fast"]'
  node/node image: i
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch with a process count:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "3"
  node/node command: '["train","--fast"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: nvidia.com/gpu=4
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch with no trainer role:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node command: '["train","--fast"]'
  node/node image: i
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch with nothing set:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node command: '["train","--fast"]'
  node/node image: i
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch with resources in both job and runtime:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "2"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: cpu=6 memory=1Gi nvidia.com/gpu=2
  restarts: "0"
  subdomain: j
  succeeds: All of []
torch with two trainer roles:
  node pods: "3"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $A: a
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "3"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "2"
  node/node command: '["both","--fast"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: cpu=2
  restarts: "0"
  second pods: "2"
  second restarts: OnFailure 6
  second scheduler: default-scheduler
  second/node $A: a
  second/node command: '["both","--fast"]'
  second/node image: i
  second/node resources: cpu=2
  subdomain: j
  succeeds: All of []
torch with variables in an init container:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/check $PET_MASTER_ADDR: j-node-0-0.j
  node/check $PET_MASTER_PORT: "29500"
  node/check $PET_NNODES: "2"
  node/check $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/check $PET_NPROC_PER_NODE: "1"
  node/check image: i
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "2"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node image: i
  node/node ports: '[29500]'
  restarts: "0"
  subdomain: j
  succeeds: All of []
torchtune on the runtime's GPUs:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: auto
  node/node command: '["tune","run","--rdzv_endpoint=j-node-0-0.j:29500","full_finetune_distributed","--config","llama3_2/1B_full","output_dir=/out","tokenizer.path=/model/tokens","epochs=1"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: nvidia.com/gpu=2
  restarts: "0"
  subdomain: j
  succeeds: All of []
torchtune on two nodes:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_NNODES: "2"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: auto
  node/node command: '["tune","run","--rdzv_endpoint=j-node-0-0.j:29500","full_finetune_distributed","--config","llama3_3/70B_full_multinode","output_dir=/out","tokenizer.path=/model/tokens"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: nvidia.com/gpu=2
  restarts: "0"
  subdomain: j
  succeeds: All of []
torchtune with LoRA on one GPU:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: auto
  node/node command: '["tune","run","lora_finetune_single_device","--config","qwen2_5/1.5B_lora_single_device","output_dir=/out","tokenizer.path=/model/tokens","model.lora_attn_modules=[q_proj]"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: nvidia.com/gpu=1
  restarts: "0"
  subdomain: j
  succeeds: All of []
torchtune with QLoRA in one process:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: "1"
  node/node command: '["tune","run","lora_finetune_single_device","--config","llama3_2/3B_qlora_single_device","output_dir=/out","tokenizer.path=/model/tokens","model.quantize_base=True"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: nvidia.com/gpu=1
  restarts: "0"
  subdomain: j
  succeeds: All of []
torchtune with the runtime's own command:
  node pods: "1"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $PET_MASTER_ADDR: j-node-0-0.j
  node/node $PET_MASTER_PORT: "29500"
  node/node $PET_NNODES: "1"
  node/node $PET_NODE_RANK: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $PET_NPROC_PER_NODE: auto
  node/node command: '["tune","run","recipe","--config","config","dataset=unused","output_dir=/out","tokenizer.path=/model/tokens"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: nvidia.com/gpu=2
  restarts: "0"
  subdomain: j
  succeeds: All of []
xgboost:
  node pods: "2"
  node restarts: OnFailure 6
  node scheduler: default-scheduler
  node/node $DMLC_NUM_WORKER: "4"
  node/node $DMLC_TASK_ID: metadata.annotations['batch.kubernetes.io/job-completion-index']
  node/node $DMLC_TRACKER_PORT: "29500"
  node/node $DMLC_TRACKER_URI: j-node-0-0.j
  node/node command: '["train","--fast"]'
  node/node image: i
  node/node ports: '[29500]'
  node/node resources: nvidia.com/gpu=2
  restarts: "0"
  subdomain: j
  succeeds: All of []
