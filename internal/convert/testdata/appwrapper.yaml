apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata:
  name: boosted
  annotations: {workload.codeflare.dev.appwrapper/retryLimit: "2"}
spec:
  suspend: false
  components:
  - template: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {depth: "4"}}
  - template:
      apiVersion: kubeflow.org/v1
      kind: XGBoostJob
      metadata: {name: boosted}
      spec:
        xgbReplicaSpecs:
          Master:
            template: &pod
              spec:
                containers: [{name: xgboost, image: example.com/trees:1, command: [python, fit.py], envFrom: [{configMapRef: {name: settings}}]}]
          Worker: {replicas: 2, template: *pod}
