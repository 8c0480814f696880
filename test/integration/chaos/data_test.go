package chaos_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// outputs knows the claims that hold output which nobody has asked to delete. It knows each by its UID, so one
// that is deleted and made again counts as lost.
type outputs struct {
	// claims holds a *corev1.PersistentVolumeClaim by its name.
	claims sync.Map
}

// check is for every version of a claim.
func (o *outputs) check(claim client.Object, deleted bool) error {
	written, holdsOutput := o.claims.Load(claim.GetName())
	// A watch may still be telling of an earlier claim of this name.
	isThatClaim := holdsOutput && written.(client.Object).GetUID() == claim.GetUID()
	if isThatClaim && (deleted || claim.GetDeletionTimestamp() != nil) {
		return fmt.Errorf("claim %s was deleted with its output", claim.GetName())
	}
	return nil
}

// confirm asks the API server for a claim, if that holds output. A watch misses what happens while it is down.
func (o *outputs) confirm(name string) error {
	written, holdsOutput := o.claims.Load(name)
	if !holdsOutput {
		return nil
	}
	before, now := written.(client.Object), &corev1.PersistentVolumeClaim{}
	err := scenario.Client.Get(scenario.Ctx, client.ObjectKeyFromObject(before), now)
	return errors.Join(client.IgnoreNotFound(err), o.check(before, now.UID != before.GetUID() || now.DeletionTimestamp != nil))
}

// deleteAll is for when every job is gone. Each of the claims must have lasted until then.
func (o *outputs) deleteAll() {
	GinkgoHelper()
	for name, claim := range o.claims.Range {
		Expect(o.confirm(name.(string))).To(Succeed())
		o.claims.Delete(name)
		mustDelete(claim.(client.Object))
	}
}

// isSeenBy tells a pod's agent whether there is output in the workspace.
func (o *outputs) isSeenBy(pod *corev1.Pod) bool {
	_, holdsOutput := o.claims.Load(claimOf(pod.Labels[api.JobNameLabel]))
	return holdsOutput
}

func claimOf(job string) string { return job + "-workspace" }

// workspace is a story's claim, and what becomes of it.
type workspace struct {
	name, spec string
	// writesLate leaves the claim without output until the story says otherwise. Any other has some once the job runs.
	writesLate bool
	// finish takes the job from its last mishap to its end, and beyond.
	finish func(*story)
}

const (
	retained = "workspace: {size: 1Gi}\n"
	deleted  = "workspace: {size: 1Gi, whenDeleted: Delete}\n"
	download = "initializer: {dataset: {storageUri: 's3://bucket/data'}}\n" +
		"runtimePatches: [{manager: example.com/test, trainingRuntimeSpec: {template: {spec: {replicatedJobs: " +
		"[{name: dataset-initializer, template: {spec: {template: {metadata: {annotations: {" + cluster.RunFor + ": 1ms}}}}}}]}}}}]\n"
)

var noWorkspace = workspace{name: "none", finish: func(s *story) { s.end(s.anyOutcome()) }}

// workspaces are for the stories without agents, which are the shorter ones.
var workspaces = []workspace{
	noWorkspace,
	{name: "resumed by a job of the same name", spec: retained, finish: func(s *story) {
		outcome := s.anyOutcome()
		s.end(outcome)
		s.remove()
		s.submitAgain(retained)
		if outcome == api.PhaseSucceeded {
			s.Await(api.PhasePending, scenario.Because(explain.ReasonWorkspaceExists))
			s.Patch("spec: {workspace: {existing: Resume}}")
		}
		s.Await(api.PhaseRunning, HaveField("Claims", ConsistOf(HaveField("UID", s.claim.UID))))
		s.removeUnfinished()
	}},
	{name: "deleted, and made again for a job of the same name", spec: deleted, finish: func(s *story) {
		s.end(s.anyOutcome())
		s.giveUpOutput()
		s.remove()
		s.submitAgain(retained)
		s.Await(api.PhaseRunning, HaveField("Claims", ConsistOf(HaveField("UID", Not(Equal(s.claim.UID))))))
		s.writeOutput()
		s.removeUnfinished()
	}},
	{name: "retained at the last moment", spec: deleted, finish: func(s *story) {
		s.end(s.anyOutcome())
		s.Patch("spec: {workspace: {whenDeleted: Retain}}")
		s.remove()
	}},
	{name: "left alone by a job of the same name that says Delete", spec: retained, finish: func(s *story) {
		s.end(api.PhaseSucceeded)
		s.remove()
		s.submitAgain(deleted)
		s.Await(api.PhasePending, scenario.Because(explain.ReasonWorkspaceExists))
		s.removeUnfinished()
	}},
}

// agentWorkspaces are for the stories with agents, which can tell whether a claim holds more than its downloads.
var agentWorkspaces = []workspace{
	noWorkspace,
	{name: "only downloads", spec: download, writesLate: true, finish: func(s *story) {
		s.end(api.PhaseSucceeded)
		if s.Status().Output != api.OutputNone {
			// A pod has ended without its agent's word, so the claim has to stay.
			s.writeOutput()
		} else {
			s.tally.add("a claim with only downloads goes")
		}
		s.remove()
	}},
	{name: "downloads, and output from the last pod to end", spec: download, writesLate: true, finish: func(s *story) {
		outcome := s.anyOutcome()
		if outcome == api.PhaseSucceeded {
			first := s.Pod(s.role, 0)
			s.agents.In(first).Finish()
			Eventually(s.rolePods).ShouldNot(ContainElement(HaveField("UID", first.UID)), s.Name)
		}
		s.writeOutput()
		s.end(outcome)
		s.remove()
	}},
	{name: "deleted after an edit", spec: retained, finish: func(s *story) {
		s.Patch("spec: {workspace: {whenDeleted: Delete}}")
		s.end(s.anyOutcome())
		s.giveUpOutput()
		s.remove()
	}},
}

// writeOutput stands for the program's first checkpoint. From then on the claim must stay.
func (s *story) writeOutput() {
	GinkgoHelper()
	s.claim = &corev1.PersistentVolumeClaim{}
	Expect(s.Namespace.Get(claimOf(s.Name), s.claim)).To(Succeed())
	s.outputs.claims.Store(s.claim.Name, s.claim)
	s.expectOutputKept()
}

func (s *story) expectOutputKept() {
	GinkgoHelper()
	Expect(s.outputs.confirm(claimOf(s.Name))).To(Succeed())
}

// giveUpOutput comes just before the deletion of a job that says Delete. The claim then has to go, or it counts as left behind.
func (s *story) giveUpOutput() {
	GinkgoHelper()
	s.expectOutputKept()
	s.outputs.claims.Delete(s.claim.Name)
}

// submitAgain gives the job's name to a new one. If the garbage collector misses the end of the earlier JobSet, its Service
// stays, and Trainyard has no right to search for it. So that one may be left behind.
func (s *story) submitAgain(workspace string) {
	GinkgoHelper()
	var services corev1.ServiceList
	Expect(scenario.Client.List(scenario.Ctx, &services, s.Namespace.In())).To(Succeed())
	for _, service := range services.Items {
		if service.Spec.Selector[jobset.JobSetNameKey] == s.Name {
			s.earlierServices.Store(service.UID, &service)
		}
	}
	s.submit(workspace)
}

// remove has a job that has ended go in one of the ways that there are.
func (s *story) remove() {
	GinkgoHelper()
	if s.random.IntN(2) == 0 {
		s.tell("its TTL passes")
		s.Patch("spec: {runPolicy: {ttlSecondsAfterFinished: 0}}")
		s.awaitRemoval()
	} else {
		s.delete()
	}
}

// removeUnfinished deletes a job as it is, or suspended. Kueue would give a deleted job's quota away while its pods still stop.
func (s *story) removeUnfinished() {
	GinkgoHelper()
	if s.random.IntN(2) == 0 || s.queued {
		s.tell("it is suspended")
		s.Suspend()
	}
	s.delete()
}

func (s *story) delete() {
	GinkgoHelper()
	cascade := []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground}[s.random.IntN(2)]
	if s.lastCascade == metav1.DeletePropagationForeground {
		// A garbage collector whose watch is down takes two such deletions of one name for one, and never acts on the second.
		cascade = metav1.DeletePropagationBackground
	}
	s.lastCascade = cascade
	s.tell("it is deleted in the " + strings.ToLower(string(cascade)))
	mustDelete(s.Object(), client.PropagationPolicy(cascade))
	s.awaitRemoval()
}

func (s *story) awaitRemoval() {
	GinkgoHelper()
	Eventually(s.Namespace.Get).WithArguments(s.Name, &api.TrainJob{}).Should(MatchError(apierrors.IsNotFound, "IsNotFound"), s.Name)
	s.expectOutputKept()
}
