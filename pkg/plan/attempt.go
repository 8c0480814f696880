package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// What Trainyard, its pods and their probes tell each other.
const (
	// Gate is the scheduling gate of a gated role's pods.
	Gate = "trainyard.dev/start"
	// These annotations are written when the gate is removed, and reach a pod's env through the downward
	// API. FirstAnnotation is "true" on pod 0 and "false" on the rest.
	RestartCountAnnotation = "trainyard.dev/restart-count"
	IndexAnnotation        = "trainyard.dev/index"
	FirstAnnotation        = "trainyard.dev/first"
	// GlobalIndexAnnotation is written then too, on a pod whose env reads it. It counts through the pods of all training roles, in the roles' order.
	GlobalIndexAnnotation = "trainyard.dev/global-index"
	// AwaitsStartAnnotation is written then too, on a pod whose program has to wait for the controller's order. It holds
	// the number of restarts in place that the attempt had begun.
	AwaitsStartAnnotation = "trainyard.dev/awaits-start"
	// JobSetRestartsKey is the label and annotation in which JobSet counts its own restarts.
	JobSetRestartsKey = "jobset.sigs.k8s.io/restart-attempt"
	// HeartbeatEnv names the file that a program touches as a sign of life.
	HeartbeatEnv = "TRAININGJOB_HEARTBEAT"
	// StallMessage starts the termination message of a container that has no agent, and was killed for stalling.
	StallMessage = "No heartbeat for"
)

// Attempt is one JobSet of a job. It holds what can differ from one of them to the next.
type Attempt struct {
	// Number counts from 1.
	Number int32
	// Nodes is the job's size.
	Nodes int32
	// Restarts is the restart count, by role name.
	Restarts map[string]int32
	// Finished names the initializers that need not run again.
	Finished []string
	// AvoidNodes and SilentNodes are nodes that the pods should prefer not to run on: those that were blamed twice,
	// and those that are dead though they may still look Ready.
	AvoidNodes, SilentNodes []string
	// Admission is what the job's queue adds to the pods, by role name.
	Admission map[string]Admission
	// Workspace is what the controller found out about the workspace's claim.
	Workspace WorkspaceState
	// AgentEndpoint is zero if the controller serves no agents.
	AgentEndpoint AgentEndpoint
	// InPlace means that the attempt's programs may be started again in their pods.
	InPlace bool

	// Start is 0 for the objects that are created. For a restart in place, the attempt is built again with the number
	// of that start, and with Nodes set to those that take part. The agents get what differs in the main container's
	// command and env.
	Start int32
}

// AgentEndpoint is where an attempt's agents find the controller.
type AgentEndpoint struct {
	// Address is HOST:PORT, and Certificate the controller's own, as DER in base64.
	Address, Certificate string
}

// Admission is what a queue adds to the pods of one role.
type Admission struct {
	Labels, Annotations, NodeSelector map[string]string
	Tolerations                       []corev1.Toleration
	SchedulingGates                   []corev1.PodSchedulingGate
}

// FirstAttempt is the attempt that a job starts with.
func (p *Plan) FirstAttempt() Attempt {
	return Attempt{Number: 1, Nodes: p.Nodes(), InPlace: p.RestartsInPlace()}
}

// RestartsInPlace reports whether any role does.
func (p *Plan) RestartsInPlace() bool {
	return slices.ContainsFunc(p.TrainingRoles(), (*Role).RestartsInPlace)
}

// AttemptOf returns the attempt that a status describes.
func (p *Plan) AttemptOf(status *api.TrainJobStatus) Attempt {
	attempt := Attempt{Number: status.Attempt.Number, Nodes: status.DesiredNodes, Restarts: map[string]int32{}, InPlace: status.Attempt.InPlace}
	// A node is avoided once it has been blamed twice.
	attempt.AvoidNodes = lo.FindDuplicates(status.BlamedNodes)
	for _, node := range status.SilentNodes {
		attempt.SilentNodes = append(attempt.SilentNodes, node.Name)
	}
	for _, role := range status.Roles {
		attempt.Restarts[role.Name] = role.Restarts
	}
	for _, finished := range status.FinishedInitializers {
		if role := p.Role(finished.Name); role != nil && p.DownloadDigest(role) == finished.Digest {
			attempt.Finished = append(attempt.Finished, role.Name)
		}
	}
	return attempt
}

// PodsIn is the number of a role's pods in an attempt.
func (p *Plan) PodsIn(attempt Attempt, role *Role) int32 {
	switch {
	case slices.Contains(attempt.Finished, role.Name):
		return 0
	case role == p.Sized:
		return p.SizedPods(attempt.Nodes)
	}
	return role.Pods
}

// MaxNodes is the largest size that the job can reach.
func (p *Plan) MaxNodes() int32 {
	if p.Elastic.Enabled() {
		return max(p.Elastic.Max, p.Nodes())
	}
	return p.Nodes()
}

// MaxTrainingPods is the largest number of training pods that the job can have.
func (p *Plan) MaxTrainingPods() int64 {
	return lo.SumBy(p.TrainingRoles(), func(role *Role) int64 { return int64(p.PodsIn(Attempt{Nodes: p.MaxNodes()}, role)) })
}

// Digest is a short hash of a value's JSON.
func Digest(value any) string {
	hash := sha256.New()
	// Only API types are passed in, and they always encode.
	_ = json.NewEncoder(hash).Encode(value)
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// LateAttempt is the attempt number that validation uses, because a higher number makes a longer subdomain.
const LateAttempt = 9999

// Subdomain is the DNS subdomain of an attempt's pods. Each attempt has its own, so that no cached DNS answer
// leads to an old pod. If the template sets a subdomain, every attempt uses it, because programs may rely on it.
// The run policy's keepSubdomain does the same for the first attempt's.
func (p *Plan) Subdomain(attempt int32) string {
	if network := p.Template.Network; network != nil && network.Subdomain != "" {
		return network.Subdomain
	}
	if attempt <= 1 || ptr.Deref(p.RunPolicy.KeepSubdomain, false) {
		return p.Job.Name
	}
	// The hash keeps attempt 2 of the job "a" apart from a job named "a-2".
	suffix := fmt.Sprintf("-%d-%s", attempt, Digest([]any{p.Job.Name, p.Job.UID})[:5])
	name := p.Job.Name[:min(len(p.Job.Name), validation.DNS1035LabelMaxLength-len(suffix))]
	return strings.TrimRight(name, "-") + suffix
}

// Hostname is the host name of a pod, given the index of its Job and its index in that Job.
func (p *Plan) Hostname(role *Role, job, pod string) string {
	return p.Job.Name + "-" + role.Name + "-" + job + "-" + pod
}
