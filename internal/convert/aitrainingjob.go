package convert

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/limits"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
	"github.com/trainyard-dev/trainyard/pkg/plugins/plain"
)

type aiJobSpec struct {
	ReplicaSpecs       map[string]aiRoleSpec `json:"replicaSpecs"`
	RestartingExitCode *intstr.IntOrString   `json:"restartingExitCode"`
	FailPolicy         api.EndingPolicy      `json:"failPolicy"`
	CompletePolicy     api.EndingPolicy      `json:"completePolicy"`
	TimeLimit          *int64                `json:"timeLimit"`
	CleanPodPolicy     api.CleanPodPolicy    `json:"cleanPodPolicy"`
	SchedulerName      string                `json:"schedulerName"`
	Priority           *intstr.IntOrString   `json:"priority"`
	FaultTolerant      any                   `json:"faultTolerant"`
	FrameworkType      any                   `json:"frameworkType"`
}

type aiRoleSpec struct {
	Replicas       *int32                 `json:"replicas"`
	Template       corev1.PodTemplateSpec `json:"template"`
	RestartPolicy  api.RestartPolicy      `json:"restartPolicy"`
	RestartScope   api.RestartScope       `json:"restartScope"`
	RestartLimit   *int32                 `json:"restartLimit"`
	FailPolicy     api.EndingPolicy       `json:"failPolicy"`
	CompletePolicy api.EndingPolicy       `json:"completePolicy"`
	MinReplicas    any                    `json:"minReplicas"`
	MaxReplicas    any                    `json:"maxReplicas"`
	EDLPolicy      any                    `json:"edlPolicy"`
}

const (
	// aiPrefix marks the containers and the ports that the operator paid attention to.
	aiPrefix  = "aitj-"
	neverRead = "the operator never read it"
)

var (
	failPolicies     = []api.EndingPolicy{api.EndingAny, api.EndingAll, api.EndingRank0, api.EndingNone}
	completePolicies = []api.EndingPolicy{api.EndingAll, api.EndingAny, api.EndingRank0, api.EndingNone}
)

func aiTrainingJob(c *conversion) {
	d, old := begin[aiJobSpec](c)
	if d == nil || !d.checkRoleCount(specPath.Child("replicaSpecs"), len(old.ReplicaSpecs)) {
		return
	}
	d.drop(specPath, neverRead, map[string]bool{"faultTolerant": old.FaultTolerant != nil, "frameworkType": old.FrameworkType != nil})
	policy := d.job.Spec.RunPolicy
	policy.TimeLimitSeconds = old.TimeLimit
	policy.CleanPodPolicy = new(choose(c, specPath.Child("cleanPodPolicy"), old.CleanPodPolicy, api.CleanAll, api.CleanNone))
	policy.FailPolicy = d.aiJobPolicy("failPolicy", old.FailPolicy, failPolicies)
	policy.CompletePolicy = d.aiJobPolicy("completePolicy", old.CompletePolicy, completePolicies)
	if old.SchedulerName != "" {
		policy.SchedulerName = &old.SchedulerName
	}

	codes := d.aiExitCodes(old.RestartingExitCode)
	keys := slices.Sorted(maps.Keys(old.ReplicaSpecs))
	var names []string
	for _, key := range keys {
		r := d.addAIRole(key, old.ReplicaSpecs[key], codes)
		d.labelAIPods(r, strings.ToLower(key), old.Priority)
		names = append(names, r.Name)
	}
	d.drop(specPath, "no role restarts on exit codes", map[string]bool{
		"restartingExitCode": codes != nil && !slices.ContainsFunc(d.roles, func(r *role) bool { return r.Restart.ExitCodes != nil }),
	})
	trainer := d.firstOf(slices.Concat([]string{"trainer", "worker"}, names)...)
	if trainer == nil {
		d.faults.Add(specPath.Child("replicaSpecs"), "has no role with pods; add one")
	}
	if len(d.faults) > 0 {
		return
	}
	for i, key := range keys {
		if !d.checkEntries() {
			return
		}
		d.keepPeerLists(d.roles[i], key)
		d.keepAIEnding(d.roles[i])
	}
	d.finish(trainer)
}

// serverRole matches the usual names of roles that never exit.
var serverRole = regexp.MustCompile(`^ps$|server|etcd`)

// keepAIEnding lets a role's pods finish, if the operator left them running when the job had succeeded without them.
func (d *draft) keepAIEnding(r *role) {
	policy := d.job.Spec.RunPolicy
	isAwaited := *r.CompletePolicy == api.EndingAll && (*policy.CompletePolicy == api.EndingAll || len(d.roles) == 1)
	if *policy.CleanPodPolicy == api.CleanNone && !isAwaited && !serverRole.MatchString(r.Name) {
		d.letFinish(r)
	}
}

func (d *draft) aiJobPolicy(name string, value api.EndingPolicy, allowed []api.EndingPolicy) *api.EndingPolicy {
	if value == api.EndingRank0 {
		d.warn(specPath.Child(name), "becomes None, which is how the operator treated Rank0; Trainyard's Rank0 lets the trainer role decide")
		return new(api.EndingNone)
	}
	return new(choose(d.conversion, specPath.Child(name), value, allowed...))
}

func (d *draft) aiExitCodes(list *intstr.IntOrString) []int32 {
	if list == nil || list.String() == "" {
		return nil
	}
	var codes []int32
	for text := range strings.SplitSeq(list.String(), ",") {
		// The operator compared text, so " 128" and "0128" matched nothing.
		code, err := strconv.ParseUint(text, 10, 8)
		if err != nil || code == 0 || strconv.FormatUint(code, 10) != text {
			d.warn(specPath.Child("restartingExitCode"), "%q is left out: it never matched a failure; write codes from 1 to 255 with no spaces", text)
		} else if !slices.Contains(codes, int32(code)) {
			codes = append(codes, int32(code))
		}
	}
	return codes
}

func (d *draft) addAIRole(key string, old aiRoleSpec, codes []int32) *role {
	path, name := specPath.Child("replicaSpecs", key), strings.ReplaceAll(strings.ToLower(key), "_", "-")
	if len(validation.IsDNS1123Label(name)) > 0 {
		d.faults.Add(path, "a role's name becomes part of host names; use letters, digits and '-'")
	} else if name != strings.ToLower(key) {
		d.warn(path, "is named %s, also in TRAININGJOB_REPLICA_NAME, because host names can't hold '_'", name)
	}
	r := d.addRole(path, name, old.Replicas, old.Template, func(c corev1.Container) bool { return strings.HasPrefix(c.Name, aiPrefix) })
	r.old = oldPods{name: strings.ToLower(key)}
	r.FailPolicy = new(choose(d.conversion, path.Child("failPolicy"), old.FailPolicy, failPolicies...))
	r.CompletePolicy = new(choose(d.conversion, path.Child("completePolicy"), old.CompletePolicy, completePolicies...))
	if *r.CompletePolicy == api.EndingNone && *d.job.Spec.RunPolicy.CompletePolicy == api.EndingAll {
		d.warn(path.Child("completePolicy"), "None kept the job from ever succeeding; now the other roles decide")
	}
	d.drop(path, neverRead+"; for an elastic job, set runPolicy.elastic", map[string]bool{
		"minReplicas": old.MinReplicas != nil, "maxReplicas": old.MaxReplicas != nil, "edlPolicy": old.EDLPolicy != nil,
	})
	r.Restart = d.aiRestart(r, old, codes)
	return r
}

func (d *draft) aiRestart(r *role, old aiRoleSpec, codes []int32) *api.Restart {
	scope := choose(d.conversion, r.path.Child("restartScope"), old.RestartScope, api.ScopeAll, api.ScopeReplica, api.ScopePod)
	policy := choose(d.conversion, r.path.Child("restartPolicy"), old.RestartPolicy, api.RestartNever, api.RestartAlways,
		api.RestartOnFailure, api.RestartOnNodeFail, api.RestartExitCode, api.RestartOnNodeFailWithExitCode)
	withoutCodes, listsCodes := map[api.RestartPolicy]api.RestartPolicy{
		api.RestartExitCode:               api.RestartNever,
		api.RestartOnNodeFailWithExitCode: api.RestartOnNodeFail,
	}[policy]
	if listsCodes && (codes == nil || !strings.HasPrefix(r.main().Name, aiPrefix)) {
		d.warn(r.path.Child("restartPolicy"), "becomes %s: no exit code matched without restartingExitCode and a container named %s*", withoutCodes, aiPrefix)
		policy, listsCodes = withoutCodes, false
	}
	if policy == api.RestartNever || ptr.Deref(old.RestartLimit, 1) <= 0 {
		d.drop(r.path, "the role is never restarted", map[string]bool{
			"restartLimit": ptr.Deref(old.RestartLimit, 0) > 0, "restartScope": old.RestartScope != "",
		})
		return never()
	}
	if old.RestartLimit != nil && policy != api.RestartOnFailure && policy != api.RestartExitCode {
		d.warn(r.path.Child("restartLimit"), "counts only failed processes; restarts after a lost node have no limit")
	}
	if policy == api.RestartOnNodeFail {
		return &api.Restart{Policy: &policy, Scope: &scope}
	}
	restart := limited(policy, scope, old.RestartLimit)
	if listsCodes {
		restart.ExitCodes = codes
	}
	return restart
}

// labelAIPods keeps the labels that Services and affinities may select by.
func (d *draft) labelAIPods(r *role, name string, priority *intstr.IntOrString) {
	ofJob := lo.OmitBy(d.job.Labels, func(key, _ string) bool { return strings.HasPrefix(key, "kueue.x-k8s.io/") })
	r.pod.Labels = lo.Assign(ofJob, r.pod.Labels, map[string]string{
		"GroupName": "elasticdeeplearning.ai", "TrainingJobName": d.job.Name, "JobName": d.job.Name,
		"TrainingJobReplicaName": name, "PodRole": name,
	})
	if priority != nil && priority.String() != "" {
		r.pod.Labels["priority"] = priority.String()
	}
}

// keepPeerLists writes out a role's variables where Trainyard's would have other names or values.
func (d *draft) keepPeerLists(r *role, key string) {
	var ports []string
	for _, container := range r.pod.Spec.Containers {
		for _, port := range container.Ports {
			if strings.HasPrefix(container.Name, aiPrefix) && strings.HasPrefix(port.Name, aiPrefix) {
				ports = append(ports, strconv.Itoa(int(port.ContainerPort)))
			}
		}
	}
	prefix := strings.ToUpper(key)
	samePorts := slices.Equal(ports, framework.Ports(r.main()))
	if !samePorts && strings.Contains(d.script(r), "TRAININGJOB_PORTS") {
		d.faults.Add(r.containerPath(r.main()), "reads TRAININGJOB_PORTS, which would list all of its ports, and not only those named %s*; read %s_PORTS", aiPrefix, prefix)
	} else if !samePorts {
		d.warn(r.path.Child("template", "spec", "containers"), "TRAININGJOB_PORTS now lists every port of container %q; %s_PORTS still lists those named %s*",
			r.main().Name, prefix, aiPrefix)
	}
	// The operator's variables won over a container's own, and Trainyard's don't.
	isSetByUser := slices.ContainsFunc(d.roles, func(other *role) bool {
		return slices.ContainsFunc(plain.PeerEnv(prefix, nil, nil), func(list corev1.EnvVar) bool { return plan.HasEnv(other.main(), list.Name) })
	})
	if samePorts && !isSetByUser && !strings.Contains(prefix, "-") && *r.Replicas > 0 {
		return
	}
	if int64(*r.Replicas)*int64(max(len(ports), 1))*int64(len(d.job.Name+r.Name+d.job.Name)+len("--0-0.")) > limits.MaxString {
		d.faults.Add(r.path.Child("replicas"), "%s_HOSTS would be longer than 128 KiB, which is Linux's limit for a variable; use fewer pods or ports", prefix)
		return
	}

	instances := lo.Times(int(*r.Replicas), func(index int) string { return d.host(r, index) })
	env := plain.PeerEnv(prefix, instances, ports)
	for _, other := range d.roles {
		for _, container := range plan.Containers(&other.pod.Spec) {
			framework.SetEnv(container, env...)
		}
	}
	d.warn(r.path, "%s_HOSTS and its kin are written out in the runtime; convert again after changing the role's size", prefix)
}
