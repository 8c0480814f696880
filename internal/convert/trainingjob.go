package convert

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

type trainingJobSpec struct {
	Image             string               `json:"image"`
	Port              uint16               `json:"port"`
	PortsNum          uint8                `json:"ports_num"`
	PortsNumForSparse uint8                `json:"ports_num_for_sparse"`
	Passes            uint32               `json:"passes"`
	FaultTolerant     bool                 `json:"fault_tolerant"`
	HostNetwork       bool                 `json:"host_network"`
	Volumes           []corev1.Volume      `json:"volumes"`
	VolumeMounts      []corev1.VolumeMount `json:"VolumeMounts"`
	NodeSelector      map[string]string    `json:"NodeSelector"`
	Master            struct {
		EtcdEndpoint any `json:"etcd-endpoint"`
		Resources    any `json:"resources"`
	} `json:"master"`
	Pserver struct {
		Min       int32                       `json:"min-instance"`
		Max       int32                       `json:"max-instance"`
		Resources corev1.ResourceRequirements `json:"resources"`
	} `json:"pserver"`
	Trainer struct {
		Min          int32                       `json:"min-instance"`
		Max          int32                       `json:"max-instance"`
		Resources    corev1.ResourceRequirements `json:"resources"`
		Entrypoint   string                      `json:"entrypoint"`
		Workspace    string                      `json:"workspace"`
		EtcdEndpoint any                         `json:"etcd-endpoint"`
	} `json:"trainer"`
}

const gpu = "nvidia.com/gpu"

// paddleTrainingJob keeps the pods as the operator made them. The image's paddle_k8s script finds its
// peers by their labels, and today's Paddle, which the paddle plugin serves, reads none of its env.
func paddleTrainingJob(c *conversion) {
	d, old := begin[trainingJobSpec](c)
	if d == nil || !d.defaultAndValidate(old) {
		return
	}
	var ports []corev1.ContainerPort
	for i := range int32(old.PortsNum) + int32(old.PortsNumForSparse) {
		port := int32(old.Port) + i
		ports = append(ports, corev1.ContainerPort{Name: fmt.Sprint("jobport-", port), ContainerPort: port})
	}
	add := func(label string, replicas int32, main corev1.Container, others ...corev1.Container) *role {
		main.Image, main.Env = old.Image, trainingJobEnv(d.job.Name, old)
		r := d.addRole(specPath.Child(main.Name), main.Name, &replicas, corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{label: d.job.Name}},
			Spec: corev1.PodSpec{
				Containers: append([]corev1.Container{main}, others...),
				Volumes:    old.Volumes, NodeSelector: old.NodeSelector, HostNetwork: old.HostNetwork,
			},
		}, func(corev1.Container) bool { return true })
		r.hasNoTemplate = true
		if earlier := len(d.roles) - 2; earlier >= 0 {
			r.after = d.roles[earlier].Name
		}
		// What a ReplicaSet did for the master and the servers.
		r.Restart, r.CompletePolicy = limited(api.RestartAlways, api.ScopePod, nil), new(api.EndingNone)
		return r
	}

	server, train := []string{"paddle_k8s", "start_pserver"}, []string{"paddle_k8s", "start_trainer", "v2"}
	if old.FaultTolerant {
		server, train = []string{"paddle_k8s", "start_new_pserver"}, []string{"paddle_k8s", "start_new_trainer"}
		master, etcd := masterContainers(old)
		add("paddle-job-master", 1, master, etcd)
	}
	if old.Pserver.Min > 0 {
		add("paddle-job-pserver", old.Pserver.Min, corev1.Container{Name: "pserver", Command: server, Ports: ports, Resources: old.Pserver.Resources})
	}
	trainer := add("paddle-job", old.Trainer.Min, corev1.Container{
		Name: "trainer", Command: train, Ports: ports, Resources: old.Trainer.Resources,
		VolumeMounts: old.VolumeMounts, ImagePullPolicy: corev1.PullAlways,
	})
	trainer.Restart, trainer.CompletePolicy = never(), nil
	if old.FaultTolerant {
		// The job failed once as many trainers had failed as it was meant to have.
		trainer.Restart = limited(api.RestartAlways, api.ScopePod, new(old.Trainer.Min-1))
	}
	if old.Trainer.Max > old.Trainer.Min {
		d.job.Spec.RunPolicy.Elastic = &api.Elastic{
			Policy: new(api.ElasticAuto), MinNodes: &old.Trainer.Min, MaxNodes: &old.Trainer.Max, AllowRestart: new(true),
		}
		trainer.Replicas = nil
		d.warn(specPath.Child("trainer", "max-instance"), "each resize restarts the job; the runtime paddle-elastic resizes in place, with today's Paddle")
	}
	d.finish(trainer)
}

// defaultAndValidate fills in the operator's defaults, and reports whether the job is sound.
func (d *draft) defaultAndValidate(old *trainingJobSpec) bool {
	old.Image = cmp.Or(old.Image, "paddlepaddle/paddlecloud-job")
	old.Port, old.Passes = cmp.Or(old.Port, 7164), cmp.Or(old.Passes, 1)
	old.PortsNum, old.PortsNumForSparse = cmp.Or(old.PortsNum, 1), cmp.Or(old.PortsNumForSparse, 1)
	// Kubernetes' first name for a GPU is gone.
	const alphaGPU = "alpha.kubernetes.io/nvidia-gpu"
	for _, list := range []corev1.ResourceList{old.Trainer.Resources.Limits, old.Trainer.Resources.Requests, old.Pserver.Resources.Limits, old.Pserver.Resources.Requests} {
		if count, set := list[alphaGPU]; set {
			list[gpu] = count
			delete(list, alphaGPU)
		}
	}

	trainer := specPath.Child("trainer")
	switch {
	case old.Trainer.Min < 1:
		d.faults.Add(trainer.Child("min-instance"), "is %d; it must be at least 1", old.Trainer.Min)
	case old.Trainer.Max != 0 && old.Trainer.Max < old.Trainer.Min:
		d.faults.Add(trainer.Child("max-instance"), "is less than min-instance; raise it")
	case old.Trainer.Max > old.Trainer.Min && !old.FaultTolerant:
		d.faults.Add(trainer.Child("max-instance"), "is more than min-instance, which needs fault_tolerant: true")
	}
	if old.Pserver.Min < 0 {
		d.faults.Add(specPath.Child("pserver", "min-instance"), "is %d; it can't be negative", old.Pserver.Min)
	}
	d.drop(trainer, neverRead, map[string]bool{"etcd-endpoint": old.Trainer.EtcdEndpoint != nil})
	d.drop(specPath.Child("pserver"), neverRead, map[string]bool{"max-instance": old.Pserver.Max > old.Pserver.Min})
	d.drop(specPath.Child("master"), neverRead, map[string]bool{"etcd-endpoint": old.Master.EtcdEndpoint != nil, "resources": old.Master.Resources != nil})
	return len(d.faults) == 0
}

func masterContainers(old *trainingJobSpec) (master, etcd corev1.Container) {
	amounts := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	}
	master = corev1.Container{
		Name: "master", Command: []string{"paddle_k8s", "start_master"}, ImagePullPolicy: corev1.PullAlways,
		Ports:        []corev1.ContainerPort{{Name: "master-port", ContainerPort: 8080}, {Name: "etcd-port", ContainerPort: 2379}},
		Resources:    corev1.ResourceRequirements{Requests: amounts("1", "500Mi"), Limits: amounts("2", "1Gi")},
		VolumeMounts: old.VolumeMounts,
	}
	etcd = corev1.Container{
		Name: "etcd", Image: "quay.io/coreos/etcd:v3.2.1", Env: []corev1.EnvVar{framework.FieldEnv("POD_IP", "status.podIP")},
		Command: []string{"etcd", "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://$(POD_IP):2379"},
	}
	return master, etcd
}

func trainingJobEnv(name string, old *trainingJobSpec) []corev1.EnvVar {
	resources := old.Trainer.Resources
	threads, useGPU := max(resources.Requests.Cpu().Value(), 1), 0
	if gpus := resources.Limits[gpu]; gpus.Sign() > 0 {
		threads, useGPU = gpus.Value(), 1
	}
	return []corev1.EnvVar{
		framework.FieldEnv("NAMESPACE", "metadata.namespace"),
		framework.FieldEnv("POD_IP", "status.podIP"),
		env("ENTRY", old.Trainer.Entrypoint),
		env("LD_LIBRARY_PATH", "/usr/local/cuda/lib64"),
		env("PADDLE_INIT_NUM_GRADIENT_SERVERS", old.Trainer.Min),
		env("PADDLE_INIT_NUM_PASSES", old.Passes),
		env("PADDLE_INIT_PORT", old.Port),
		env("PADDLE_INIT_PORTS_NUM", old.PortsNum),
		env("PADDLE_INIT_PORTS_NUM_FOR_SPARSE", old.PortsNumForSparse),
		env("PADDLE_INIT_TRAINER_COUNT", threads),
		env("PADDLE_INIT_USE_GPU", useGPU),
		env("PADDLE_JOB_NAME", name),
		env("PSERVERS", old.Pserver.Min),
		env("TOPOLOGY", old.Trainer.Entrypoint),
		env("TRAINERS", old.Trainer.Min),
		env("TRAINER_PACKAGE", old.Trainer.Workspace),
	}
}
