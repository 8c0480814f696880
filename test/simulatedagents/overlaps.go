package simulatedagents

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// maxProblems keeps the report of a large job readable.
const maxProblems = 10

// runningProgram is one start of one pod's program.
type runningProgram struct {
	attempt, group string
	// place is its role and index.
	place string
	start int32
}

func (p runningProgram) mustNotMeet(other runningProgram) bool {
	return p.attempt != other.attempt || p.place == other.place || p.group == other.group && p.start != other.start
}

// noteStart checks a program that starts against those of its job that run.
func (f *Fleet) noteStart(ctx context.Context, a *Agent, start int32) {
	labels := a.Pod.Labels
	job, program := labels[api.JobUIDLabel], runningProgram{
		attempt: labels[api.AttemptLabel], start: start,
		place: labels[jobset.ReplicatedJobNameKey] + "/" + labels[jobset.JobIndexKey] + "/" + a.Pod.Annotations[batchv1.JobCompletionIndexAnnotation],
	}
	if f.options.Group != nil {
		program.group = f.options.Group(a.Pod)
	}
	met := map[*Agent]runningProgram{}
	f.mutex.Lock()
	for other, theirs := range f.running[job] {
		if program.mustNotMeet(theirs) && len(met) < maxProblems {
			met[other] = theirs
		}
	}
	if f.running[job] == nil {
		f.running[job] = map[*Agent]runningProgram{}
	}
	f.running[job][a] = program
	f.mutex.Unlock()

	for other, theirs := range met {
		// The controller may have seen a pod's end sooner than this process has.
		if pod, err := other.readPod(ctx); err == nil && pod != nil && !hasEnded(pod) {
			f.noteProblem(fmt.Errorf("pod %s made start %d of attempt %s, while pod %s still ran start %d of attempt %s",
				a.Pod.Name, start, program.attempt, other.Pod.Name, theirs.start, theirs.attempt))
		}
	}
}

func (f *Fleet) noteEnd(a *Agent) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	delete(f.running[a.Pod.Labels[api.JobUIDLabel]], a)
}

func (f *Fleet) noteProblem(problem error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if len(f.problems) < maxProblems {
		f.problems = append(f.problems, problem)
	}
}
