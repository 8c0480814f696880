package convert_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// jobSetFacts is what a JobSet means for its pods, by keys such as "node/node $PET_NNODES". Defaults are written out, so
// that a JobSet which was only built compares with one that an API server has stored.
type jobSetFacts map[string]string

func (f jobSetFacts) set(key string, value any) {
	text, isText := value.(string)
	if !isText {
		text = string(lo.Must(json.Marshal(value)))
	}
	if isText && text != "" || !isText && !slices.Contains([]string{"null", "[]", "{}"}, text) {
		f[key] = text
	}
}

func factsOfJobSet(set *jobset.JobSet, hostfile string) jobSetFacts {
	f, spec := jobSetFacts{}, set.Spec
	f.set("subdomain", cmp.Or(spec.Network.Subdomain, set.Name))
	f.set("hostfile", strings.Join(slices.Sorted(strings.SplitSeq(strings.TrimSpace(hostfile), "\n")), ", "))
	f.set("restarts", ptr.Deref(spec.FailurePolicy, jobset.FailurePolicy{}).MaxRestarts)
	success := ptr.Deref(spec.SuccessPolicy, jobset.SuccessPolicy{Operator: jobset.OperatorAll})
	f.set("succeeds", fmt.Sprint(success.Operator, " of ", success.TargetReplicatedJobs))
	for _, role := range spec.ReplicatedJobs {
		job, pod := role.Template.Spec, role.Template.Spec.Template
		f.set(role.Name+" pods", role.Replicas**job.Parallelism)
		f.set(role.Name+" waits for", role.DependsOn)
		f.set(role.Name+" restarts", fmt.Sprint(cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyOnFailure), " ", ptr.Deref(job.BackoffLimit, 6)))
		f.set(role.Name+" deadline", job.ActiveDeadlineSeconds)
		f.set(role.Name+" scheduler", cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName))
		f.set(role.Name+" account", pod.Spec.ServiceAccountName)
		f.set(role.Name+" nodeSelector", pod.Spec.NodeSelector)
		f.set(role.Name+" affinity", pod.Spec.Affinity)
		for key, value := range pod.Labels {
			f.set(role.Name+" label "+key, value)
		}
		for _, container := range plan.Containers(&pod.Spec) {
			f.addContainer(role.Name+"/"+container.Name+" ", &pod.Spec, container)
		}
	}
	return f
}

func (f jobSetFacts) addContainer(prefix string, pod *corev1.PodSpec, container *corev1.Container) {
	command := container.Command
	if len(command) > 0 && strings.Contains(command[0], "trainyard-agent") {
		command = command[slices.Index(command, "--")+1:]
	}
	f.set(prefix+"command", lo.Map(slices.Concat(command, container.Args), func(word string, _ int) string {
		for _, name := range []string{"PET_MASTER_ADDR", "PET_MASTER_PORT"} {
			if i := podenv.Index(container.Env, name); i >= 0 {
				word = strings.ReplaceAll(word, "$("+name+")", container.Env[i].Value)
			}
		}
		return word
	}))
	f.set(prefix+"image", container.Image)
	f.set(prefix+"ports", lo.Map(container.Ports, func(port corev1.ContainerPort, _ int) int32 { return port.ContainerPort }))
	f.set(prefix+"envFrom", container.EnvFrom)
	f.set(prefix+"user", cmp.Or(lo.FromPtr(container.SecurityContext).RunAsUser, lo.FromPtr(pod.SecurityContext).RunAsUser))
	amounts := lo.OmitBy(lo.Assign(container.Resources.Limits, container.Resources.Requests), func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
	f.set(prefix+"resources", strings.Join(lo.Map(slices.Sorted(maps.Keys(amounts)), func(name corev1.ResourceName, _ int) string {
		return fmt.Sprintf("%s=%s", name, new(amounts[name]))
	}), " "))
	for _, variable := range container.Env {
		value := cmp.Or(variable.Value, lo.FromPtr(lo.FromPtr(variable.ValueFrom).FieldRef).FieldPath, "(empty)")
		// Where there are GPUs, torchrun takes both words to mean one process for each.
		f.set(prefix+"$"+variable.Name, lo.Ternary(variable.Name == "PET_NPROC_PER_NODE" && value == "gpu", "auto", value))
	}
	for _, mount := range container.VolumeMounts {
		volume, found := lo.Find(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		source := string(lo.Must(json.Marshal(volume.VolumeSource)))
		switch {
		case strings.HasPrefix(mount.Name, "mpi-"):
			f.set(prefix+"mount "+mount.MountPath, lo.Ternary(mount.Name == "mpi-hostfile", "the hostfile", "the key"))
			continue
		case !found:
			// JobSet adds the volumes of volumeClaimPolicies to its Jobs.
			source = fmt.Sprintf(`{"persistentVolumeClaim":{"claimName":"%s-j"}}`, mount.Name)
		}
		f.set(prefix+"mount "+mount.MountPath, strings.Join(lo.Compact([]string{source, mount.SubPath, lo.Ternary(mount.ReadOnly, "read-only", "")}), " "))
	}
}
