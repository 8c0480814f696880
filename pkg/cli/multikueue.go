package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/trainyard-dev/trainyard/internal/queue"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// A job that uses MultiKueue has only its status in this cluster. Its pods, logs and files are on a worker cluster.

// setManagedBy applies --multikueue, and refuses the flags that would ship files for such a job.
func (o *runOptions) setManagedBy(job *api.TrainJob, flags *pflag.FlagSet) error {
	if o.multiKueue {
		job.Spec.ManagedBy = new(api.MultiKueueController)
	}
	for _, flag := range []string{"workdir", "script", "requirements"} {
		if job.UsesMultiKueue() && flags.Changed(flag) {
			return fmt.Errorf("--%s: %s", flag, queue.CodeStaysBehind)
		}
	}
	return nil
}

func describeWorkerCluster(job *api.TrainJob) string {
	switch cluster := job.Annotations[api.WorkerClusterAnnotation]; {
	case job.IsDispatched():
		return cmp.Or(cluster, "a worker cluster") + ", through MultiKueue"
	case cluster != "":
		return "none reports on it now; MultiKueue last sent it to " + cluster
	}
	return "none yet; MultiKueue chooses one"
}

// typedOnWorker is a command line for the job's worker cluster, whose context only the user knows.
func (s *session) typedOnWorker(job *api.TrainJob, words ...string) string {
	return strings.Join(slices.Concat([]string{s.name}, words, []string{"-n", job.Namespace, "--context", "WORKER"}), " ")
}

// onWorkerCluster is the error of a command that has to be run there. goal is what the user was trying to do.
func (s *session) onWorkerCluster(job *api.TrainJob, goal string, command ...string) error {
	cluster := job.Annotations[api.WorkerClusterAnnotation]
	// Of a job that is no longer there, only the workspace is left.
	isThere := job.IsDispatched() && !job.Status.Phase.Final()
	if cluster == "" || !isThere && command[0] != "cp" {
		return fmt.Errorf("%s runs through MultiKueue, and no worker cluster has pods for it; for the reason: %s", job.Name, s.typed(s.name, "status", job.Name))
	}
	return fmt.Errorf("MultiKueue sent %s to worker cluster %s. To %s, use that cluster's context: %s", job.Name, cluster, goal, s.typedOnWorker(job, command...))
}

func (s *session) logsAreOnWorkerCluster(job *api.TrainJob) error {
	if job.Status.Phase.Final() && len(job.Status.Claims) > 0 && job.Status.Attempt.AgentImage != "" {
		return s.onWorkerCluster(job, "copy the logs that a workspace has kept", "cp", job.Name+":logs", job.Name+"-logs")
	}
	return s.onWorkerCluster(job, "read its logs", "logs", job.Name)
}

func (s *session) adviseOnDispatched(job *api.TrainJob) (steps []string) {
	if !job.Status.Phase.Final() {
		return []string{
			"For its pods, with the worker cluster's context: " + s.typedOnWorker(job, "status", job.Name),
			"To follow it there: " + s.typedOnWorker(job, "logs", "-f", job.Name),
			"To change it, first take it back: " + s.typed(s.name, "suspend", job.Name),
		}
	}
	if len(job.Status.Claims) > 0 {
		steps = append(steps, "For its files, with the worker cluster's context: "+s.typedOnWorker(job, "cp", job.Name+":output", job.Name+"-output"))
	}
	return append(steps, "To free the name for another run: "+s.typed(s.name, "delete", job.Name))
}
