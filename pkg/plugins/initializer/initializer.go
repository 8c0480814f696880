// Package initializer has datasets and models downloaded before training starts.
package initializer

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/internal/storage/uri"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// DefaultImage is the name that Trainyard's image has when it is built from source.
const DefaultImage = "trainyard.dev/trainyard:dev"

const (
	program = plan.InitializerProgram
	// hopeless is the program's exit code when a retry would fail the same way.
	hopeless = 2
	// user is the image's.
	user   = 65532
	uriEnv = "STORAGE_URI"
	// downloadsSize is the size of a workspace that has downloads and no size.
	downloadsSize = "50Gi"
)

// Plugin serves spec.initializer.
type Plugin struct {
	// Image holds trainyard-initializer. It defaults to DefaultImage.
	Image string
}

// Shape implements framework.Plugin.
func (i Plugin) Shape(p *plan.Plan) {
	asked := ptr.Deref(p.Job.Spec.Initializer, api.Initializer{})
	// Each added role goes ahead of the last.
	i.shape(p, api.StepModel, "model", asked.Model)
	i.shape(p, api.StepDataset, "dataset", asked.Dataset)
	order(p)
}

// Build implements framework.Plugin. It places the pods where they can all mount the workspace.
func (Plugin) Build(b *framework.Builder) {
	reader := cmp.Or(b.Plan.Sized, b.Plan.Leader)
	if reader == nil {
		return
	}
	initializers, training := lo.FilterReject(b.Roles(), func(r *plan.Role, _ int) bool { return !r.Training() })
	for _, role := range initializers {
		// It has the reader's node selector, from the job or from a queue's flavor, but asks for no device.
		plan.AddTolerations(&b.Pod(role).Spec.Tolerations, plan.DeviceTolerations(&reader.Pod().Spec))
	}
	if b.Attempt.Workspace.OnOneNode {
		narrowClaim(b)
		keepOnOneNode(b, initializers, reader)
		keepOnOneNode(b, training, reader)
	}
	if b.Attempt.Workspace.BoundByFirstPod {
		bindWhereReaderFits(b, initializers, reader)
	}
}

func (i Plugin) shape(p *plan.Plan, step, kind string, download *api.Download) {
	path := plan.JobPath("initializer", kind)
	role := p.Step(step)
	if role == nil {
		if download == nil || p.Leader == nil {
			return
		}
		role = p.PrependRole(newRole(step, p.Leader))
	}
	main := role.Main()
	if download == nil && !plan.HasEnv(main, uriEnv) && main.Command == nil && main.Args == nil {
		role.Pods = 0
		return
	}
	if main.Command == nil && (main.Image == "" || role.Added()) {
		main.Image, main.Command = cmp.Or(main.Image, i.Image, DefaultImage), []string{program, kind}
	}
	ours := len(main.Command) > 0 && main.Command[0] == program
	if ours {
		role.Restart.FatalExitCodes = []int32{hopeless}
	}
	if download != nil {
		wire(p, path, role, download.DeepCopy(), ours)
	}
	if (download != nil || ours) && plan.MountOf(main, plan.WorkspacePath+"/"+kind).Name == "" {
		provideWorkspace(p, path)
	}
}

// provideWorkspace gives a download somewhere to go. The program will keep its output there too, so the
// claim outlives the job like any other.
func provideWorkspace(p *plan.Plan, path *field.Path) {
	if p.Workspace == nil {
		for _, reader := range p.TrainingRoles() {
			if mount := plan.MountOf(reader.Main(), plan.WorkspacePath); strings.TrimSuffix(mount.MountPath, "/") == plan.WorkspacePath {
				p.Refuse(path, "needs a workspace, which would hide the volume %q that role %q mounts at %s; "+
					"set spec.workspace.claimName to that volume's claim", mount.Name, reader.Name, plan.WorkspacePath)
			}
		}
		p.Workspace = p.WorkspaceSettings()
	}
	if p.Workspace.Size == nil && p.Workspace.ClaimName == nil {
		p.Workspace.Size = new(resource.MustParse(downloadsSize))
	}
}

func wire(p *plan.Plan, path *field.Path, role *plan.Role, download *api.Download, ours bool) {
	main := role.Main()
	if source := ptr.Deref(download.StorageURI, ""); source != "" {
		main.Env = podenv.Merge(main.Env, framework.Env(uriEnv, source))
		if strings.HasPrefix(source, "cache://") {
			p.Refuse(path.Child("storageUri"), "Kubeflow's data cache is not supported; name the data's own location")
		} else if _, err := uri.Parse(source); err != nil && ours {
			p.Refuse(path.Child("storageUri"), "%v", err)
		}
	}
	for i, variable := range download.Env {
		if variable.Name == uriEnv && ptr.Deref(download.StorageURI, "") != "" {
			p.Refuse(path.Child("env").Index(i), "%s is set from storageUri; keep one", uriEnv)
		}
	}
	main.Env = podenv.Merge(main.Env, download.Env...)
	// The job's entry in roles wins over everything.
	for _, settings := range p.Job.Spec.Roles {
		if settings.Name == role.Name {
			main.Env = podenv.Merge(main.Env, settings.DeepCopy().Env...)
		}
	}
	if download.SecretRef != nil {
		if download.SecretRef.Name == "" {
			p.Refuse(path.Child("secretRef", "name"), "name a Secret in the job's namespace")
		}
		main.EnvFrom = append(main.EnvFrom, corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: *download.SecretRef}})
	}
	if ours && !plan.HasEnv(main, uriEnv) && main.EnvFrom == nil {
		p.Refuse(path.Child("storageUri"), "say what to download, such as hf://owner/name or s3://bucket/prefix")
	}
	if role.Pods == 0 {
		p.Refuse(p.SizePath(role), "spec.initializer needs a pod of role %q", role.Name)
	}
}

// newRole takes its identity and placement from the role that will read the data, so that it may read
// the same buckets, and binds the volume where that role can mount it.
func newRole(step string, reader *plan.Role) jobset.ReplicatedJob {
	from := reader.Pod().Spec.DeepCopy()
	security := plan.IdentityOf(from)
	security.RunAsUser = cmp.Or(security.RunAsUser, new(int64(user)))
	security.SeccompProfile = cmp.Or(security.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	capabilities := &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	if *security.RunAsUser != 0 {
		security.RunAsNonRoot = new(true)
	} else {
		// A reader that is root can write to anyone's folder.
		capabilities.Add = []corev1.Capability{"DAC_OVERRIDE"}
	}
	pod := corev1.PodSpec{
		ServiceAccountName: from.ServiceAccountName,
		ImagePullSecrets:   from.ImagePullSecrets,
		NodeSelector:       from.NodeSelector,
		Tolerations:        from.Tolerations,
		SecurityContext:    security,
		Containers: []corev1.Container{{
			Name:      step,
			Resources: resources(reader),
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				Capabilities:             capabilities,
			},
		}},
	}
	if from.Affinity != nil && from.Affinity.NodeAffinity != nil {
		pod.Affinity = &corev1.Affinity{NodeAffinity: from.Affinity.NodeAffinity}
	}
	return jobset.ReplicatedJob{Name: step, Template: batchv1.JobTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{api.StepLabel: step}},
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{ObjectMeta: inheritedMetadata(reader), Spec: pod}},
	}}
}

// inheritedMetadata is the reader's, by which meshes, NetworkPolicies and cloud identities know a pod. It leaves out what
// names one of the reader's containers, asks for its network devices, or would put the pod in its gang or its topology.
func inheritedMetadata(reader *plan.Role) metav1.ObjectMeta {
	readerOnly := []string{
		"container.apparmor.security.beta.kubernetes.io/", "container.seccomp.security.alpha.kubernetes.io/", "kubectl.kubernetes.io/",
		"k8s.v1.cni.cncf.io/", "networking.gke.io/", "devices.gke.io/",
	}
	isLeftOut := func(key, _ string) bool {
		return plan.IsSchedulingKey(key) || slices.ContainsFunc(readerOnly, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	return metav1.ObjectMeta{Labels: lo.OmitBy(reader.Pod().Labels, isLeftOut), Annotations: lo.OmitBy(reader.Pod().Annotations, isLeftOut)}
}

// resources asks only for what the reader asks for. A queue then has quota for it, and a ResourceQuota
// that demands requests or limits of the one is satisfied by the other.
func resources(reader *plan.Role) corev1.ResourceRequirements {
	var own corev1.ResourceRequirements
	granted := plan.PodRequests(&reader.Pod().Spec)
	for name, amounts := range map[corev1.ResourceName]struct{ request, limit string }{
		corev1.ResourceCPU:    {"100m", "2"},
		corev1.ResourceMemory: {"128Mi", "1Gi"},
	} {
		if _, set := granted[name]; set {
			plan.MergeMap(&own.Requests, corev1.ResourceList{name: resource.MustParse(amounts.request)})
		}
		if _, set := reader.Main().Resources.Limits[name]; set {
			plan.MergeMap(&own.Limits, corev1.ResourceList{name: resource.MustParse(amounts.limit)})
		}
	}
	return own
}

// order has every training role wait until the initializers are complete.
func order(p *plan.Plan) {
	initializers, rest := lo.FilterReject(p.Roles, func(r *plan.Role, _ int) bool { return !r.Training() && r.Pods != 0 })
	if len(initializers) == 0 {
		return
	}
	p.Roles = slices.Concat(initializers, rest)

	// JobSet takes either a startup policy or dependencies.
	startup := p.Template.StartupPolicy
	inOrder := startup != nil && startup.StartupPolicyOrder == jobset.InOrder
	p.Template.StartupPolicy = nil
	roles := p.TrainingRoles()
	for i, role := range roles {
		if inOrder && i > 0 {
			depend(role, roles[i-1], jobset.DependencyReady)
		}
		if waitsForTrainingRole(p, role) {
			continue
		}
		for _, initializer := range initializers {
			depend(role, initializer, jobset.DependencyComplete)
		}
	}
}

// waitsForTrainingRole reports whether a role starts only after a training role is ready or complete.
func waitsForTrainingRole(p *plan.Plan, role *plan.Role) bool {
	return slices.ContainsFunc(role.Job.DependsOn, func(d jobset.DependsOn) bool {
		other := p.Role(d.Name)
		return other != nil && other.Training() && other.Pods > 0 && (d.Status == jobset.DependencyReady || d.Status == jobset.DependencyComplete)
	})
}

func depend(role, on *plan.Role, status jobset.DependsOnStatus) {
	role.Job.DependsOn = slices.DeleteFunc(role.Job.DependsOn, func(d jobset.DependsOn) bool { return d.Name == on.Name })
	role.Job.DependsOn = append(role.Job.DependsOn, jobset.DependsOn{Name: on.Name, Status: status})
}
