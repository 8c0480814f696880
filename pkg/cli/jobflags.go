package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/internal/quantity"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const defaultRuntime = "torch-distributed"

// jobFlags are the flags of run that each stand for a field of the job, and are applied in this order.
var jobFlags = []struct {
	name, usage string
	set         func(job *api.TrainJob, value string) error
}{
	{"runtime", "`name` of the runtime; one in the namespace wins over the cluster's (default: " + defaultRuntime + ")", func(job *api.TrainJob, value string) error {
		job.Spec.RuntimeRef = api.RuntimeRef{Name: value}
		return nil
	}},
	{"nodes", "`number` of training pods", func(job *api.TrainJob, value string) (err error) {
		ensure(&job.Spec.Trainer).NumNodes, err = count(value, 1)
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
		ensure(&job.Spec.Trainer).Image = &value
		return nil
	}},
	{"env", "`NAME=VALUE` to set in the program's environment; may be repeated", func(job *api.TrainJob, value string) error {
		name, text, found := strings.Cut(value, "=")
		if !found || name == "" {
			return errors.New("write it as NAME=VALUE")
		}
		trainer := ensure(&job.Spec.Trainer)
		trainer.Env = podenv.Set(trainer.Env, corev1.EnvVar{Name: name, Value: literal(text)})
		return nil
	}},
	{"env-from", "`KIND/NAME` of a secret or configmap whose keys become variables; may be repeated", addEnvSource},
	{"mount", "`KIND/NAME[/SUBPATH]:PATH[:ro]` of a pvc, configmap or secret to mount; may be repeated", addMount},
	{"label", "`KEY=VALUE` to label the job with, for -l in list, wait and delete; may be repeated", addLabel},
	{"queue", "`name` of the Kueue LocalQueue to wait in", func(job *api.TrainJob, value string) error {
		metav1.SetMetaDataLabel(&job.ObjectMeta, plan.QueueLabel, value)
		return nil
	}},
	{"elastic", "`MIN:MAX` nodes; Trainyard sizes the job or, with --nodes or numNodes, you do with kubectl scale", setElastic},
	{"workspace", "`size` of a volume at /workspace that outlives restarts and the job", func(job *api.TrainJob, value string) (err error) {
		ensure(&job.Spec.Workspace).Size, err = parseQuantity(value)
		return err
	}},
	{"claim", "`CLAIM[:FOLDER]` that exists, to use as the workspace; the folder defaults to the job's name, and / is the root", setClaim},
	{"retries", "`number` of times that a failed program is started again (default: the runtime's, or 6)", func(job *api.TrainJob, value string) (err error) {
		policy := ensure(&job.Spec.RunPolicy)
		ensure(&policy.Restart).Limit, err = count(value, 0)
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
		ensure(&job.Spec.Workspace).Existing = new(api.ExistingResume)
	} else if fresh {
		ensure(&job.Spec.Workspace).Existing = new(api.ExistingArchive)
	}
	return nil
}

// ensure returns the struct in an optional field, and first makes it if the field is unset.
func ensure[T any](field **T) *T {
	*field = cmp.Or(*field, new(T))
	return *field
}

// literal keeps the kubelet from expanding $(NAME), and from reading $$ as $.
var literal = strings.NewReplacer("$$", "$$$$", "$(", "$$(").Replace

func count(text string, least int32) (*int32, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int32(n) < least {
		return nil, fmt.Errorf("use a whole number of at least %d", least)
	}
	return new(int32(n)), nil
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
	trainer := ensure(&job.Spec.Trainer)
	resources := ensure(&trainer.ResourcesPerNode)
	plan.MergeMap(&resources.Requests, corev1.ResourceList{name: *amount})
	plan.MergeMap(&resources.Limits, corev1.ResourceList{name: *amount})
	return nil
}

func addLabel(job *api.TrainJob, value string) error {
	key, text, found := strings.Cut(value, "=")
	if !found {
		return errors.New("write it as KEY=VALUE")
	}
	if problems := slices.Concat(validation.IsQualifiedName(key), validation.IsValidLabelValue(text)); len(problems) > 0 {
		return errors.New(problems[0])
	}
	metav1.SetMetaDataLabel(&job.ObjectMeta, key, text)
	return nil
}

func setElastic(job *api.TrainJob, value string) error {
	first, second, _ := strings.Cut(value, ":")
	least, badMin := count(first, 1)
	most, badMax := count(second, 1)
	if badMin != nil || badMax != nil || *least > *most {
		return errors.New("write the fewest and the most nodes as MIN:MAX, such as 2:8")
	}
	policy := ensure(&job.Spec.RunPolicy)
	elastic := ensure(&policy.Elastic)
	elastic.MinNodes, elastic.MaxNodes = least, most
	if job.Spec.Trainer != nil && job.Spec.Trainer.NumNodes != nil {
		elastic.Policy, elastic.AllowRestart = new(api.ElasticManual), nil
	} else {
		// Without this, a job that can't be resized in place would never grow.
		elastic.Policy, elastic.AllowRestart = new(api.ElasticAuto), cmp.Or(elastic.AllowRestart, new(true))
	}
	return nil
}
