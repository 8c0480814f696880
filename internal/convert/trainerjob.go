package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/internal/manifest"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const noTrainerRole = "Trainer ignored it, since no replicated job of the runtime has the label " + oldStepLabel + ": trainer"

var trainerPath = specPath.Child("trainer")

// jobConversion edits a TrainJob in place.
type jobConversion struct {
	*conversion
	api.TrainJob
	// runtime is nil if the input lacks it. With onShipped it is Trainyard's own, which stands in for one that Kubeflow ships.
	runtime   *oldRuntime
	onShipped bool
	// runtimeName is the name that the source has, which the result may not.
	runtimeName string
	// paths leads from the paths in the result to those in the source.
	paths map[string]string
	// processes is a numProcPerNode that is a word: auto, cpu or gpu.
	processes string
	// before22 means that the job has a field which Trainer 2.2 removed.
	before22 bool
}

func trainerJob(c *conversion) {
	j := &jobConversion{conversion: c, paths: samePaths()}
	defer j.traceMessages()
	if !j.read() {
		return
	}
	j.refuseAPICalls(trainerPath, j.trainerSpec().Command, j.trainerSpec().Args)
	j.findRuntime()
	j.gatherQueueLabels()
	j.completePatches()
	if j.runtime == nil {
		j.checkWithoutRuntime()
	} else if j.dropIgnored() {
		j.keepResources()
		j.completeTorchtune()
		j.keepProcessCount()
		j.dropRestatedEnv()
		j.wireMPI()
	}
	if equality.Semantic.DeepEqual(j.Spec.Trainer, &api.Trainer{}) {
		j.Spec.Trainer = nil
	}
	c.emitTrainer(&j.TrainJob, j.paths)
}

// moved records that a field of the source is at another path in the result.
func (j *jobConversion) moved(from, to *field.Path) { j.paths[to.String()] = from.String() }

// traceMessages has the faults and warnings of moved fields name them as the source does.
func (j *jobConversion) traceMessages() {
	origin := manifest.Origin{Paths: j.paths}
	for _, messages := range []*plan.Faults{&j.faults, &j.warnings} {
		var traced plan.Faults
		for _, message := range *messages {
			path, _ := origin.Trace(message.Field)
			traced.Add(field.NewPath(cmp.Or(path, message.Field)), "%s", message.Message)
		}
		*messages = traced
	}
}

func (j *jobConversion) read() bool {
	spec := mapAt(j.source.Object, "spec")
	if ref := mapAt(spec, "runtimeRef"); ref["apiGroup"] == trainerGroup {
		ref["apiGroup"] = api.GroupVersion.Group
	}
	switch manager, _ := spec["managedBy"].(string); manager {
	case trainerGroup + "/trainjob-controller":
		delete(spec, "managedBy")
	case "", api.MultiKueueController:
	default:
		j.faults.Add(specPath.Child("managedBy"), "is %q, so nothing would run the job; remove it, or write %s", manager, api.MultiKueueController)
	}
	trainer := mapAt(spec, "trainer")
	_, j.before22 = trainer["numProcPerNode"].(string)
	unquoteProcessCount(trainer)
	if word, isWord := trainer["numProcPerNode"].(string); isWord {
		if !slices.Contains([]string{"auto", "cpu", "gpu"}, word) {
			j.faults.Add(trainerPath.Child("numProcPerNode"), "is %q; make it auto, cpu, gpu or a number", word)
		}
		j.processes = word
		delete(trainer, "numProcPerNode")
	}
	if trainer["numNodes"] == int64(0) {
		j.faults.Add(trainerPath.Child("numNodes"), "is 0, so Trainer ran no pod; make it at least 1, and set spec.suspend to hold the job")
		delete(trainer, "numNodes")
	}
	if spec != nil {
		j.gatherPatches(spec)
	}
	return j.readTrainer(&j.TrainJob)
}

// trainerSpec returns the job's spec.trainer, which it adds if there is none.
func (j *jobConversion) trainerSpec() *api.Trainer {
	j.Spec.Trainer = cmp.Or(j.Spec.Trainer, &api.Trainer{})
	return j.Spec.Trainer
}

// nodes is the size of the role that has the trainer's label.
func (j *jobConversion) nodes() int32 {
	return ptr.Deref(j.trainerSpec().NumNodes, ptr.Deref(j.runtime.policy().NumNodes, 1))
}

// dropIgnored removes what Trainer ignored under this runtime, and reports whether spec.trainer had any effect.
func (j *jobConversion) dropIgnored() bool {
	policy, trainer, trainers := j.runtime.policy(), j.trainerSpec(), j.runtime.trainers()
	if j.runtime.unusedMPI {
		j.sizeUnderUnusedMPI()
	}
	if len(trainers) == 0 && policy.MPI == nil {
		if j.processes != "" || !equality.Semantic.DeepEqual(trainer, &api.Trainer{}) {
			j.warn(trainerPath, "is left out: %s", noTrainerRole)
		}
		j.Spec.Trainer = nil
		return false
	}
	if policy.Torch == nil && policy.MPI == nil && policy.Flux == nil {
		j.drop(trainerPath, "Trainer read it only for PyTorch and MPI", map[string]bool{"numProcPerNode": trainer.NumProcPerNode != nil || j.processes != ""})
		trainer.NumProcPerNode, j.processes = nil, ""
	}
	// Trainer let an empty list clear the runtime's.
	if len(trainers) > 0 {
		main, _ := trainers[0].main()
		const message = "is empty, which here leaves the runtime's %q in place; remove those from the runtime, or write what the job needs"
		if trainer.Command != nil && len(trainer.Command) == 0 && len(main.Command) > 0 {
			j.faults.Add(trainerPath.Child("command"), message, main.Command)
		}
		if trainer.Args != nil && len(trainer.Args) == 0 && len(main.Args) > 0 {
			j.faults.Add(trainerPath.Child("args"), message, main.Args)
		}
	}
	return true
}

// dropRestatedEnv removes the variables that a job could set under Trainer and can't here, if they get the same value anyway.
// Any other value is refused when the result is checked.
func (j *jobConversion) dropRestatedEnv() {
	var given []corev1.EnvVar
	switch policy := j.runtime.policy(); {
	case policy.JAX != nil:
		given = []corev1.EnvVar{
			framework.Env("JAX_NUM_PROCESSES", strconv.Itoa(int(j.nodes()))),
			framework.AnnotationEnv("JAX_PROCESS_ID", batchv1.JobCompletionIndexAnnotation),
			framework.FieldEnv("JAX_PROCESS_ID", "metadata.labels['"+batchv1.JobCompletionIndexAnnotation+"']"),
			framework.Env("JAX_COORDINATOR_ADDRESS", fmt.Sprintf("%s-node-0-0.%[1]s:29500", j.Name)),
		}
	case policy.MPI != nil:
		// Trainer set only Open MPI 4's variables until version 2.4.
		given = []corev1.EnvVar{
			framework.Env("PRTE_MCA_prte_default_hostfile", "/etc/mpi/hostfile"),
			framework.Env("PRTE_MCA_prte_keep_fqdn_hostnames", "true"),
			framework.Env("PRTE_MCA_prte_keep_fqdn_hostnames", "1"),
			framework.Env("PRTE_MCA_prte_set_default_slots", strconv.Itoa(int(j.oldSlots()))),
		}
	}
	dropItems(j.conversion, trainerPath.Child("env"), &j.trainerSpec().Env, "Trainyard sets it to the same", func(variable corev1.EnvVar) bool {
		return slices.ContainsFunc(given, func(same corev1.EnvVar) bool { return equality.Semantic.DeepEqual(same, variable) })
	})
}
