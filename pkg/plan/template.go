package plan

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/limits"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// QueueLabel puts a TrainJob in one of Kueue's LocalQueues.
const QueueLabel = "kueue.x-k8s.io/queue-name"

// maxDependencies is JobSet's limit on the length of dependsOn.
const maxDependencies = 5

// validRuleName is JobSet's pattern for the name of a failurePolicy rule.
var validRuleName = regexp.MustCompile(`^([A-Za-z]([A-Za-z0-9_,:]{0,126}[A-Za-z0-9_])?)?$`)

// validateTemplate finds what JobSet's webhook would refuse, and what Trainyard can't work with.
func (p *Plan) validateTemplate() {
	path := p.RuntimePath("template", "spec")
	if p.Runtime.Spec.Scheduling != nil {
		p.Refuse(p.RuntimePath("scheduling"), "is not supported; use podGroupPolicy for gang scheduling")
	}
	if p.MLPolicy().Flux != nil {
		p.Refuse(p.RuntimePath("mlPolicy", "flux"), "Flux is not supported; use mpi")
	}
	if p.MLPolicy().NumNodes != nil {
		p.NeedTrainer(p.RuntimePath("mlPolicy", "numNodes"))
	}
	p.validateMetadata(p.RuntimePath("template", "metadata"), p.Runtime.Spec.Template.Metadata)
	if p.Leader == nil {
		p.Refuse(path.Child("replicatedJobs"), "needs at least one role that is not an initializer")
	}
	if len(p.Roles) > limits.MaxRoles {
		p.refuseTooManyRoles(len(p.Roles))
	}
	if manager := ptr.Deref(p.Template.ManagedBy, jobset.JobSetControllerName); manager != jobset.JobSetControllerName {
		p.Refuse(path.Child("managedBy"), "Trainyard follows pods in this cluster, so JobSet must run them; remove it")
	}
	if ptr.Deref(p.Template.Suspend, false) {
		p.Warn(path.Child("suspend"), "has no effect; set spec.suspend on a job")
	}
	if network := p.Template.Network; network != nil {
		if network.Subdomain != "" {
			p.refuseEach(path.Child("network", "subdomain"), validation.IsDNS1035Label(network.Subdomain))
		}
		if !ptr.Deref(network.EnableDNSHostnames, true) {
			p.Refuse(path.Child("network", "enableDNSHostnames"), "pods find each other by name; remove it")
		}
	}
	for i := range p.Roles {
		p.validateRoleTemplate(i)
	}
	p.validateJobSetPolicies(path)
	p.validateCoordinator(path.Child("coordinator"))
	p.validateClaimTemplates(path.Child("volumeClaimPolicies"))
}

func (p *Plan) validateRoleTemplate(i int) {
	role, path := p.Roles[i], p.RolePath(p.Roles[i])
	job := role.template.Template
	if len(validation.IsDNS1123Label(role.Name)) > 0 {
		p.Refuse(path.Child("name"), "%q becomes part of host names; use lower-case letters, digits and '-'", role.Name)
	}
	if p.Role(role.Name) != role {
		p.Refuse(path.Child("name"), "two roles are named %q; rename one", role.Name)
	}
	if role.template.GroupName != "" {
		p.refuseEach(path.Child("groupName"), validation.IsDNS1035Label(role.template.GroupName))
	}
	if stepPath := path.Child("template", "metadata", "labels").Key(api.StepLabel); role.Step != "" {
		if role.Training() && role.Step != api.StepTrainer {
			p.Refuse(stepPath, "%q is not a step; use %s, %s or %s", role.Step, api.StepTrainer, api.StepDataset, api.StepModel)
		} else if p.Step(role.Step) != role {
			p.Refuse(stepPath, "role %q is the %s already; label only one", p.Step(role.Step).Name, role.Step)
		}
	}
	if ptr.Deref(job.Spec.CompletionMode, batchv1.IndexedCompletion) != batchv1.IndexedCompletion {
		p.Refuse(path.Child("template", "spec", "completionMode"), "pods get their names and ranks from their index; remove it")
	}
	p.validateMetadata(path.Child("template", "metadata"), api.Metadata{Labels: job.Labels, Annotations: job.Annotations})
	pod := job.Spec.Template
	p.validateMetadata(path.Child("template", "spec", "template", "metadata"), api.Metadata{Labels: pod.Labels, Annotations: pod.Annotations})
	// A plugin builds an added role's pod from other settings, which are validated at their own paths.
	if !role.Added() {
		p.validatePodTemplate(role)
	}

	for j, dependency := range role.Job.DependsOn {
		other := p.Role(dependency.Name)
		if other == nil {
			p.RefuseUnknownRole(path.Child("dependsOn").Index(j), dependency.Name)
		} else if slices.Index(p.Roles, other) >= i {
			p.Refuse(path.Child("dependsOn").Index(j), "a role can only wait for an earlier one; move %q up", other.Name)
		}
	}
	if len(role.Job.DependsOn) > maxDependencies {
		p.Refuse(path.Child("dependsOn"), "a role can wait for at most %d others, initializers included", maxDependencies)
	}
	if startup := p.Template.StartupPolicy; len(role.Job.DependsOn) > 0 && startup != nil && startup.StartupPolicyOrder == jobset.InOrder {
		p.Refuse(path.Child("dependsOn"), "can't be combined with startupPolicy InOrder; keep one")
	}
}

func (p *Plan) validateJobSetPolicies(path *field.Path) {
	validateTargets := func(path *field.Path, targets []string) {
		for i, name := range targets {
			if p.Role(name) == nil {
				p.RefuseUnknownRole(path.Child("targetReplicatedJobs").Index(i), name)
			}
		}
	}
	if policy := p.Template.SuccessPolicy; policy != nil {
		validateTargets(path.Child("successPolicy"), policy.TargetReplicatedJobs)
	}
	if p.Template.FailurePolicy == nil {
		return
	}
	reasons := []string{batchv1.JobReasonBackoffLimitExceeded, batchv1.JobReasonDeadlineExceeded,
		batchv1.JobReasonFailedIndexes, batchv1.JobReasonMaxFailedIndexesExceeded, batchv1.JobReasonPodFailurePolicy}
	named := map[string]bool{}
	for i, rule := range p.Template.FailurePolicy.Rules {
		path := path.Child("failurePolicy", "rules").Index(i)
		validateTargets(path, rule.TargetReplicatedJobs)
		if !validRuleName.MatchString(rule.Name) || named[rule.Name] {
			p.Refuse(path.Child("name"), "give each rule a name of its own, of letters, digits and '_'")
		}
		named[rule.Name] = rule.Name != ""
		for j, reason := range rule.OnJobFailureReasons {
			if !slices.Contains(reasons, reason) {
				p.Refuse(path.Child("onJobFailureReasons").Index(j), "%q is not one of %s", reason, strings.Join(reasons, ", "))
			}
		}
	}
}

func (p *Plan) validateCoordinator(path *field.Path) {
	coordinator := p.Template.Coordinator
	if coordinator == nil {
		return
	}
	role := p.Role(coordinator.ReplicatedJob)
	if role == nil {
		p.RefuseUnknownRole(path.Child("replicatedJob"), coordinator.ReplicatedJob)
		return
	}
	job, pod, jobs := coordinator.JobIndex, coordinator.PodIndex, int(role.Job.Replicas)
	if !role.Training() || job < 0 || job >= jobs || pod < 0 || !p.Abstract && pod >= int(role.Pods)/jobs {
		p.Refuse(path, "names no training pod: role %q has %d pods in %d Jobs", role.Name, role.Pods, jobs)
	}
	// JobSet puts the address in a label, and it has to fit there in later attempts too.
	address := p.Hostname(role, strconv.Itoa(job), strconv.Itoa(pod)) + "." + p.Subdomain(LateAttempt)
	if len(validation.IsValidLabelValue(address)) > 0 {
		p.Refuse(field.NewPath("metadata", "name"), "is too long for the runtime's coordinator address %q to fit 63 characters; shorten it", address)
	}
}

func (p *Plan) validateClaimTemplates(path *field.Path) {
	named := map[string]bool{}
	for i, policy := range p.Template.VolumeClaimPolicies {
		for j, template := range policy.Templates {
			path := path.Index(i).Child("templates").Index(j)
			p.validateClaimUnits(path, &template.Spec)
			if len(validation.IsDNS1123Label(template.Name)) > 0 || named[template.Name] {
				p.Refuse(path.Child("metadata", "name"), "give each claim a name of its own, of lower-case letters, digits and '-'")
			}
			named[template.Name] = true
		}
	}
}

func (p *Plan) validateMetadata(path *field.Path, metadata api.Metadata) {
	p.validateLabels(path.Child("labels"), metadata.Labels)
	if _, set := metadata.Labels[QueueLabel]; set {
		p.Refuse(path.Child("labels").Key(QueueLabel), "Kueue would count the job twice; put this label on the TrainJob")
	}
	for _, key := range slices.Sorted(maps.Keys(metadata.Annotations)) {
		p.refuseEach(path.Child("annotations").Key(key), validation.IsQualifiedName(strings.ToLower(key)))
	}
}

func (p *Plan) validateLabels(path *field.Path, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		p.refuseEach(path.Key(key), slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(labels[key])))
	}
}
