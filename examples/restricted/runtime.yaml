# PyTorch for a namespace at the Pod Security level "restricted". The pods and containers that Trainyard adds, such as
# the downloads and the agent, take their user from this one, and meet the level too.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torch-restricted
  labels:
    trainyard.dev/framework: torch
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata:
            labels:
              trainyard.dev/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                securityContext:
                  runAsNonRoot: true
                  runAsUser: 1000
                  runAsGroup: 1000
                  seccompProfile: {type: RuntimeDefault}
                containers:
                - name: node
                  image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL]}
                  # The image has no account for this user. PyTorch asks for the user's name, and libraries keep their caches at home.
                  env:
                  - {name: USER, value: trainer}
                  - {name: HOME, value: /home/trainer}
                  volumeMounts:
                  - {name: home, mountPath: /home/trainer}
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: home
                  emptyDir: {}
                - name: shm
                  emptyDir: {medium: Memory}
