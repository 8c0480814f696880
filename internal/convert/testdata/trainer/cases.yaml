# Each case is the spec of a job named j, and the spec of its runtime or only the name of one that Kubeflow ships.
# What Trainer 2.4 made of it is in recorded.yaml. A case with `gave` is for another release or setup, and is taken from Trainer's source.
# `except` matches the facts that are meant to differ.

torch with nothing set:
  runtime: &torch
    mlPolicy: {torch: {}}
    template: &template
      spec:
        replicatedJobs:
        - &node
          name: node
          template:
            metadata: &trainer {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec: &pods {template: {spec: {containers: [{name: node, image: i, command: [train], args: [--fast]}]}}}
torch on CPUs:
  runtime: *torch
  job:
    trainer:
      numNodes: 3
      image: mine
      command: [python, fit.py]
      env: [{name: LEADER, value: j-node-0-0.j}]
      resourcesPerNode: {requests: {cpu: 2500m}, limits: {cpu: 8}}
torch on GPUs:
  runtime: *torch
  job: {trainer: {numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}}
torch with a process count:
  runtime: *torch
  job: {trainer: {numProcPerNode: 3, resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}}
torch on a device without gpu in its name:
  runtime: *torch
  job: {trainer: {resourcesPerNode: {limits: {nvidia.com/mig-1g.5gb: 1, cpu: 2}}}}
torch with resources in both job and runtime:
  runtime:
    mlPolicy: {numNodes: 2, torch: {}}
    template: &withGPUs
      spec:
        replicatedJobs:
        - name: node
          template:
            metadata: *trainer
            spec: {template: {spec: {containers: [{name: node, image: i, resources: {requests: {cpu: 6}, limits: {nvidia.com/gpu: 2}}}]}}}
  job: {trainer: {resourcesPerNode: {requests: {memory: 1Gi}}}}
torch whose template has a size of its own:
  runtime:
    mlPolicy: {torch: {}}
    template: {spec: {replicatedJobs: [{name: node, template: {metadata: *trainer, spec: {<<: *pods, parallelism: 4, completions: 4}}}]}}
torch on the host's network:
  runtime:
    mlPolicy: {numNodes: 2, torch: {}}
    template: {spec: {replicatedJobs: [{name: node, template: {metadata: *trainer, spec: {template: {spec: {hostNetwork: true, containers: [{name: node, image: i}]}}}}}]}}
torch with variables in an init container:
  runtime:
    mlPolicy: {numNodes: 2, torch: {envInjection: {targets: [{jobName: node, containerNames: [check]}]}}}
    template:
      spec:
        replicatedJobs:
        - name: node
          template:
            metadata: *trainer
            spec: {template: {spec: {initContainers: [{name: check, image: i}], containers: [{name: node, image: i, env: [{name: PET_NNODES, value: "9"}]}]}}}
torch with no trainer role:
  runtime:
    mlPolicy: {numNodes: 2, torch: {}}
    template: {spec: {replicatedJobs: [{name: node, template: {spec: *pods}}]}}
  job: {trainer: {numNodes: 3, command: [other]}}
torch with two trainer roles:
  runtime:
    mlPolicy: {numNodes: 2, torch: {}}
    template: {spec: {replicatedJobs: [*node, {<<: *node, name: second}]}}
  job: {trainer: {numNodes: 3, command: [both], env: [{name: A, value: a}], resourcesPerNode: {limits: {cpu: 2}}}}
torch 2.1 with the runtime's process count:
  runtime: {mlPolicy: {torch: {numProcPerNode: 1, elasticPolicy: {minNodes: 2, maxNodes: 4}}}, template: *template}
  job: {trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}}
  gave: {node/node $PET_NPROC_PER_NODE: "1", node/node $PET_NNODES: "1", node pods: "1"}
torch 2.1 with cpu in the runtime:
  runtime: {mlPolicy: {torch: {numProcPerNode: cpu}}, template: *template}
  job: {trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 4, cpu: 6}}}}
  gave: {node/node $PET_NPROC_PER_NODE: "6"}
torch 2.1 with cpu in the job:
  runtime: *torch
  job: {trainer: {numProcPerNode: cpu, resourcesPerNode: {limits: {nvidia.com/gpu: 4, cpu: 6}}}}
  gave: {node/node $PET_NPROC_PER_NODE: "6"}
torch 2.1 with auto over the runtime's number:
  runtime: {mlPolicy: {torch: {numProcPerNode: "1"}}, template: *template}
  job: {trainer: {numProcPerNode: auto, resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}}
  gave: {node/node $PET_NPROC_PER_NODE: "4"}
torch 2.1 with resources that replace the runtime's:
  runtime: {mlPolicy: {torch: {numProcPerNode: auto}}, template: *withGPUs}
  job: {trainer: {resourcesPerNode: {requests: {cpu: 2}}}}
  gave: {node/node $PET_NPROC_PER_NODE: "2", node/node resources: cpu=2}

torchtune on the runtime's GPUs:
  runtimeName: torchtune-llama3.2-1b
  runtime: &torchtune
    mlPolicy: {torch: {}}
    template:
      spec:
        replicatedJobs:
        - name: node
          template:
            metadata: *trainer
            spec:
              template:
                spec:
                  containers:
                  - name: node
                    image: i
                    command: [tune, run, recipe, --config, config, dataset=unused, output_dir=/out, tokenizer.path=/model/tokens]
                    resources: {limits: {nvidia.com/gpu: 2}}
  job: {trainer: {command: [tune, run], args: [epochs=1]}}
  # The command names the same address.
  except: &masterInCommand PET_MASTER_
torchtune with LoRA on one GPU:
  runtimeName: torchtune-qwen2.5-1.5b
  runtime: *torchtune
  job: {trainer: {command: [tune, run], args: ["model.lora_attn_modules=[q_proj]"], resourcesPerNode: {limits: {nvidia.com/gpu: 1}}}}
  except: *masterInCommand
torchtune with QLoRA in one process:
  runtimeName: torchtune-llama3.2-3b
  runtime: *torchtune
  job: {trainer: {command: [tune, run], args: [model.quantize_base=True], numProcPerNode: 1, resourcesPerNode: {limits: {nvidia.com/gpu: 1}}}}
  except: *masterInCommand
torchtune on two nodes:
  runtimeName: torchtune-llama3.3-70b
  runtime: *torchtune
  job: {trainer: {command: [tune, run], numNodes: 2}}
  except: *masterInCommand
torchtune with the runtime's own command:
  runtimeName: torchtune-llama3.2-1b
  runtime: *torchtune

jax:
  runtime: {mlPolicy: {jax: {}}, template: *template}
  job: {trainer: {numNodes: 2, numProcPerNode: 4, env: [{name: JAX_NUM_PROCESSES, value: "2"}]}}
xgboost:
  runtime: {mlPolicy: {xgboost: {}}, template: *template}
  job: {trainer: {numNodes: 2, numProcPerNode: 8, resourcesPerNode: {limits: {nvidia.com/gpu: 2}}}}
no framework:
  runtime: {mlPolicy: {numNodes: 2}, template: *template}
  job: {trainer: {numProcPerNode: 2, args: [--slow]}}
policies of the template:
  runtime:
    template:
      spec:
        network: {subdomain: shared}
        failurePolicy: {maxRestarts: 3}
        successPolicy: {operator: Any, targetReplicatedJobs: [node]}
        replicatedJobs:
        - {name: server, replicas: 2, template: {spec: {<<: *pods, parallelism: 2, completions: 2}}}
        - name: node
          dependsOn: [{name: server, status: Ready}]
          template:
            metadata: *trainer
            spec:
              backoffLimit: 2
              activeDeadlineSeconds: 600
              template:
                metadata: *trainer
                spec:
                  restartPolicy: Never
                  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}}]}}
                  containers:
                  - name: node
                    image: i
                    env: [{name: STEP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['trainer.kubeflow.org/trainjob-ancestor-step']"}}}]
  job: {trainer: {numNodes: 2}}
coscheduling:
  runtime: {<<: *torch, podGroupPolicy: {coscheduling: {}}}
  gave: {node scheduler: default-scheduler, node label scheduling.x-k8s.io/pod-group: j}

patches of volumes and mounts:
  runtime: &withVolumes
    mlPolicy: {torch: {}}
    template:
      spec:
        replicatedJobs:
        - name: node
          template:
            metadata: *trainer
            spec:
              template:
                spec:
                  volumes: [{name: shm, emptyDir: {medium: Memory}}, {name: data, persistentVolumeClaim: {claimName: data, readOnly: true}}]
                  containers: [{name: node, image: i, volumeMounts: [{name: shm, mountPath: /dev/shm}, {name: data, mountPath: /data, subPath: train}]}]
  job:
    runtimePatches:
    - manager: example.com/a
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
            - name: node
              template:
                spec:
                  template:
                    metadata: {labels: {team: a}}
                    spec: &patch
                      serviceAccountName: tuner
                      nodeSelector: {pool: fast}
                      volumes: [{name: shm, emptyDir: {sizeLimit: 1Gi}}, {name: data, persistentVolumeClaim: {claimName: other}}]
                      containers: [{name: node, volumeMounts: [{name: data, mountPath: /data, readOnly: true}]}]
podSpecOverrides of 2.0:
  runtime: *withVolumes
  job: {podSpecOverrides: [{<<: *patch, targetJobs: [{name: node}]}]}
  gave: &patched
    node account: tuner
    node nodeSelector: '{"pool":"fast"}'
    node/node mount /dev/shm: '{"emptyDir":{"medium":"Memory","sizeLimit":"1Gi"}}'
    node/node mount /data: '{"persistentVolumeClaim":{"claimName":"other","readOnly":true}} train read-only'
podTemplateOverrides of 2.1:
  runtime: *withVolumes
  job: {podTemplateOverrides: [{targetJobs: [{name: node}], metadata: {labels: {team: a}}, spec: *patch}]}
  gave: {<<: *patched, node label team: a}

an initializer with a program of its own and no URI:
  runtime: &ownInitializer
    mlPolicy: {torch: {}}
    template:
      spec:
        volumeClaimPolicies: [{templates: [{metadata: {name: initializer}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}]}]
        replicatedJobs:
        - name: dataset-initializer
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}}
            spec: {template: {spec: {containers: [{name: dataset-initializer, image: prepare, volumeMounts: &data [{name: initializer, mountPath: /data}]}]}}}
        - name: node
          dependsOn: [{name: dataset-initializer, status: Complete}]
          template:
            metadata: *trainer
            spec: {template: {spec: {containers: [{name: node, image: i, volumeMounts: *data}]}}}
  except: \$STORAGE_URI|initializer mount /workspace/dataset
an initializer that downloads outside /workspace:
  runtime: *ownInitializer
  job: {initializer: {dataset: {storageUri: "gopher://data", env: [{name: A, value: a}], secretRef: {name: token}}}}
  except: initializer mount /workspace/dataset

mpi:
  runtime: &mpi
    mlPolicy: {mpi: {}}
    template: &mpiTemplate
      spec:
        successPolicy: &launcherDecides {operator: All, targetReplicatedJobs: [launcher]}
        replicatedJobs:
        - &launcher {name: launcher, template: {metadata: *trainer, spec: &mpirun {template: {spec: {containers: [{name: node, image: i, command: [mpirun, a]}]}}}}}
        - &sshd {name: node, template: {spec: &sshdPods {template: {spec: {containers: [{name: node, image: i, command: [sshd]}]}}}}}
  job: {trainer: {numNodes: 3, image: mine, command: [mpirun, b], resourcesPerNode: {limits: {nvidia.com/gpu: 2}}}}
mpi on a device without gpu in its name:
  runtime: *mpi
  job: {trainer: {resourcesPerNode: {limits: {habana.ai/gaudi: 8}}}}
mpi with the launcher as a node:
  runtime: &launcherAsNode {mlPolicy: {numNodes: 1, mpi: {runLauncherAsNode: true, numProcPerNode: 2, sshAuthMountPath: /home/u/.ssh}}, template: *mpiTemplate}
  job: {trainer: {numNodes: 3, env: [{name: A, value: a}], resourcesPerNode: {limits: {cpu: 2}}}}
mpi with the launcher as a node and no size:
  runtime: *launcherAsNode
mpi with the launcher as the one node:
  runtime: *launcherAsNode
  job: {trainer: {numNodes: 1, numProcPerNode: 3}}
mpi sized by its template:
  runtime:
    mlPolicy: {numNodes: 1, mpi: {}}
    template: {spec: {successPolicy: *launcherDecides, replicatedJobs: [*launcher, {name: node, template: {spec: {<<: *sshdPods, parallelism: 4}}}]}}
mpi with no trainer label:
  runtime:
    mlPolicy: {mpi: {}}
    template: {spec: {successPolicy: *launcherDecides, replicatedJobs: [&unlabelled {name: launcher, template: {spec: *mpirun}}, *sshd]}}
  job: {trainer: {numNodes: 2, command: [ignored], env: [{name: A, value: a}]}}
mpi with the label on the nodes:
  runtime:
    mlPolicy: {numNodes: 2, mpi: {}}
    template: {spec: {successPolicy: *launcherDecides, replicatedJobs: [*unlabelled, &labelledNodes {name: node, template: {metadata: *trainer, spec: *sshdPods}}]}}
  job: {trainer: {command: [sshd, -p, "2222"], env: [{name: A, value: a}]}}
mpi with the label on both roles:
  runtime:
    mlPolicy: {mpi: {}}
    template: {spec: {successPolicy: *launcherDecides, replicatedJobs: [*launcher, *labelledNodes]}}
  job: {trainer: {numNodes: 2, command: [start.sh], env: [{name: A, value: a}]}}
mpi with a launcher and no other role:
  runtime:
    mlPolicy: {mpi: {runLauncherAsNode: true}}
    template: {spec: {successPolicy: *launcherDecides, replicatedJobs: [*launcher]}}
  job: {trainer: {numNodes: 1, numProcPerNode: 4}}
mpi with containers of other names:
  runtime:
    mlPolicy: {mpi: {sshAuthMountPath: /tmp/ssh}}
    template:
      spec:
        replicatedJobs:
        - {name: launcher, template: &ownKeys {spec: {template: {spec: {containers: [{name: mpi, image: i, command: [start.sh]}]}}}}}
        - {name: node, template: *ownKeys}
        - {name: worker, replicas: 2, template: *ownKeys}
  job: {trainer: {numNodes: 3}}
mpi with Trainer's volumes written out:
  runtime:
    mlPolicy: {mpi: {}}
    template:
      spec:
        successPolicy: *launcherDecides
        replicatedJobs:
        - name: launcher
          template:
            metadata: *trainer
            spec:
              template:
                spec:
                  volumes: [{name: mpi-ssh-auth, secret: {secretName: mine}}]
                  initContainers: [{name: copy, image: i, volumeMounts: [{name: mpi-ssh-auth, mountPath: /keys}, {name: mpi-hostfile, mountPath: /hosts}]}]
                  containers:
                  - name: node
                    image: i
                    env: [{name: OMPI_MCA_plm_rsh_args, value: -v}]
                    volumeMounts: [{name: mpi-ssh-auth, mountPath: /root/.ssh}, {name: mpi-hostfile, mountPath: /etc/mpi}]
        - <<: *sshd
          dependsOn: [{name: launcher, status: Ready}]
  # The launcher waits for the nodes' names, so they can't wait for it.
  except: node waits for

# Trainyard's own runtimes restart the failed pod themselves, and have a larger /dev/shm.
Kubeflow's torch-distributed:
  runtimeName: torch-distributed
  job: {trainer: {numNodes: 2, image: mine, command: [python, fit.py]}}
  except: &restartsAndShm restarts|/dev/shm
Kubeflow's jax-distributed:
  runtimeName: jax-distributed
  job: {trainer: {numNodes: 2}}
  except: *restartsAndShm
Kubeflow's xgboost-distributed:
  runtimeName: xgboost-distributed
  job: {trainer: {numNodes: 2}}
  except: *restartsAndShm
# They also configure SSH themselves, and end with the launcher through a complete policy.
Kubeflow's deepspeed-distributed:
  runtimeName: deepspeed-distributed
  job: {trainer: {numNodes: 3, command: [mpirun, python, fit.py], resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}}
  except: &ownSSH restarts|/dev/shm|node/node (command|ports)|plm_|succeeds
Kubeflow's mlx-distributed:
  runtimeName: mlx-distributed
  except: *ownSSH
Kubeflow's mpi-distributed of 2.0:
  runtimeName: mpi-distributed
  job: {trainer: {numNodes: 2}}
  gave:
    hostfile: j-launcher-0-0.j slots=1, j-node-0-0.j slots=1
    launcher/node command: '["mpirun","/home/mpiuser/pi"]'
    launcher/node user: "1000"
    node/node image: mpioperator/mpi-pi:openmpi
