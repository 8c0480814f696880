package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/internal/quantity"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// jobFlags are the flags of run that each stand for a field of the job, and are applied in this order.
var jobFlags = []struct {
	name, usage string
	set         func(job *api.TrainJob, value string) error
}{
	{"runtime", "`name` of the runtime; one in the namespace wins over the cluster's", func(job *api.TrainJob, value string) error {
		job.Spec.RuntimeRef = api.RuntimeRef{Name: value}
		return nil
	}},
	{"nodes", "`number` of training pods", func(job *api.TrainJob, value string) (err error) {
		trainerOf(job).NumNodes, err = count(value, 1)
		return err
	}},
	{"gpus", "`number` of nvidia.com/gpu for each node", func(job *api.TrainJob, value string) error {
		if _, err := count(value, 0); err != nil {
			return err
		}
		return setResource(job, "nvidia.com/gpu", value)
	}},
	{"cpus", "`number` of CPUs for each node", func(job *api.TrainJob, value string) error {
		return setResource(job, corev1.ResourceCPU, value)
	}},
	{"memory", "`size` of each node's memory, such as 16Gi", func(job *api.TrainJob, value string) error {
		return setResource(job, corev1.ResourceMemory, value)
	}},
	{"image", "`image` to run in place of the runtime's", func(job *api.TrainJob, value string) error {
		trainerOf(job).Image = &value
		return nil
	}},
	{"env", "`NAME=VALUE` to set in the program's environment; may be repeated", func(job *api.TrainJob, value string) error {
		name, text, found := strings.Cut(value, "=")
		if !found || name == "" {
			return errors.New("write it as NAME=VALUE")
		}
		trainer := trainerOf(job)
		trainer.Env = podenv.Set(trainer.Env, corev1.EnvVar{Name: name, Value: literal(text)})
		return nil
	}},
	{"queue", "`name` of the Kueue LocalQueue to wait in", func(job *api.TrainJob, value string) error {
		metav1.SetMetaDataLabel(&job.ObjectMeta, plan.QueueLabel, value)
		return nil
	}},
	{"elastic", "`MIN:MAX` nodes; Trainyard sizes the job or, with --nodes or numNodes, you do with kubectl scale", setElastic},
	{"workspace", "`size` of a volume at /workspace that outlives restarts and the job", func(job *api.TrainJob, value string) (err error) {
		workspaceOf(job).Size, err = parseQuantity(value)
		return err
	}},
	{"retries", "`number` of times that a failed program is started again (default: the runtime's, or 6)", func(job *api.TrainJob, value string) (err error) {
		policy := policyOf(job)
		policy.Restart = cmp.Or(policy.Restart, &api.Restart{})
		policy.Restart.Limit, err = count(value, 0)
		// A role's own limit would outrank it.
		for _, role := range job.Spec.Roles {
			if role.Restart != nil {
				role.Restart.Limit = nil
			}
		}
		return err
	}},
}

// setFromFlags lays the flags that were given over a job.
func setFromFlags(job *api.TrainJob, flags *pflag.FlagSet) error {
	var errs []error
	for _, flag := range jobFlags {
		for _, value := range flags.Lookup(flag.name).Value.(pflag.SliceValue).GetSlice() {
			if value == "" {
				errs = append(errs, fmt.Errorf("--%s: is empty; give it a value, or leave it out", flag.name))
			} else if err := flag.set(job, value); err != nil {
				errs = append(errs, fmt.Errorf("--%s %s: %w", flag.name, value, err))
			}
		}
	}
	return errors.Join(errs...)
}

// setExisting sets workspace.existing from the flags --resume and --fresh.
func setExisting(job *api.TrainJob, resume, fresh bool) error {
	if resume && fresh {
		return errors.New("--resume and --fresh exclude each other; keep one")
	}
	if resume {
		workspaceOf(job).Existing = ptr.To(api.ExistingResume)
	} else if fresh {
		workspaceOf(job).Existing = ptr.To(api.ExistingArchive)
	}
	return nil
}

func workspaceOf(job *api.TrainJob) *api.Workspace {
	job.Spec.Workspace = cmp.Or(job.Spec.Workspace, &api.Workspace{})
	return job.Spec.Workspace
}

func trainerOf(job *api.TrainJob) *api.Trainer {
	job.Spec.Trainer = cmp.Or(job.Spec.Trainer, &api.Trainer{})
	return job.Spec.Trainer
}

func policyOf(job *api.TrainJob) *api.RunPolicy {
	job.Spec.RunPolicy = cmp.Or(job.Spec.RunPolicy, &api.RunPolicy{})
	return job.Spec.RunPolicy
}

// literal keeps the kubelet from expanding $(NAME), and from reading $$ as $.
var literal = strings.NewReplacer("$$", "$$$$", "$(", "$$(").Replace

func count(text string, least int32) (*int32, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int32(n) < least {
		return nil, fmt.Errorf("use a whole number of at least %d", least)
	}
	return ptr.To(int32(n)), nil
}

func parseQuantity(text string) (*resource.Quantity, error) {
	amount, err := quantity.Parse(text)
	if err != nil || amount.Sign() < 0 {
		return nil, errors.New("use a quantity, such as 2, 500m or 4Gi")
	}
	return &amount, nil
}

// setResource sets the limit with the request, so that neither can be at odds with one that was there.
func setResource(job *api.TrainJob, name corev1.ResourceName, value string) error {
	amount, err := parseQuantity(value)
	if err != nil {
		return err
	}
	trainer := trainerOf(job)
	trainer.ResourcesPerNode = cmp.Or(trainer.ResourcesPerNode, &corev1.ResourceRequirements{})
	plan.MergeMap(&trainer.ResourcesPerNode.Requests, corev1.ResourceList{name: *amount})
	plan.MergeMap(&trainer.ResourcesPerNode.Limits, corev1.ResourceList{name: *amount})
	return nil
}

func setElastic(job *api.TrainJob, value string) error {
	first, second, _ := strings.Cut(value, ":")
	least, badMin := count(first, 1)
	most, badMax := count(second, 1)
	if badMin != nil || badMax != nil || *least > *most {
		return errors.New("write the fewest and the most nodes as MIN:MAX, such as 2:8")
	}
	policy := policyOf(job)
	policy.Elastic = cmp.Or(policy.Elastic, &api.Elastic{})
	elastic := policy.Elastic
	elastic.MinNodes, elastic.MaxNodes = least, most
	if job.Spec.Trainer != nil && job.Spec.Trainer.NumNodes != nil {
		elastic.Policy, elastic.AllowRestart = ptr.To(api.ElasticManual), nil
	} else {
		// Without this, a job that can't be resized in place would never grow.
		elastic.Policy, elastic.AllowRestart = ptr.To(api.ElasticAuto), cmp.Or(elastic.AllowRestart, ptr.To(true))
	}
	return nil
}
