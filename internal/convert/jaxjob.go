package convert

import corev1 "k8s.io/api/core/v1"

type jaxJobSpec struct {
	operatorSpec `json:",inline"`
	ReplicaSpecs replicaSpecs `json:"jaxReplicaSpecs"`
}

var jaxKind = operatorKind{
	field: "jaxReplicaSpecs", container: "jax", roles: []string{"Worker"}, defaultRestart: "Never",
	port: corev1.ContainerPort{Name: "jaxjob-port", ContainerPort: 6666},
}

// jaxJob writes the operator's variables out, which are not the JAX_* ones of the jax plugin.
func jaxJob(c *conversion) {
	d, old := begin[jaxJobSpec](c)
	if d == nil || !d.readOperatorJob(jaxKind, old.ReplicaSpecs, old.operatorSpec) {
		return
	}
	worker := d.role("worker")
	labelAsMaster(worker)
	worker.setEnv(
		unbuffered, env("COORDINATOR_ADDRESS", d.host(worker, 0)), env("COORDINATOR_PORT", worker.port(jaxKind.port)),
		env("NUM_PROCESSES", d.pods()), d.rankEnv("PROCESS_ID", worker),
	)
	d.awaited = worker
	d.finish(worker)
}
