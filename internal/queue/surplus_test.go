package queue

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

// Both kinds of elastic job have from 2 to 8 nodes.
var auto = job("torch-distributed", in.RunPolicy("elastic: {policy: Auto, minNodes: 2, maxNodes: 8}"))

func manual(nodes int) func(*fixture) {
	return job("torch-distributed", in.RunPolicy("elastic: {policy: Manual, minNodes: 2, maxNodes: 8}"), in.Trainer(fmt.Sprint("numNodes: ", nodes)))
}

// grownTo admits the base and enough steps for that many nodes, and runs the job on them.
func grownTo(nodes int32) func(*fixture) {
	return func(f *fixture) {
		theBase(fullyAdmitted)(f)
		for number := range nodes - 2 {
			step(number+1, fullyAdmitted, ready)(f)
		}
		runningOn(nodes)(f)
	}
}

func preemptedStep(number int) func(*fixture) {
	return func(f *fixture) { preempted(f.Surplus[number-1]) }
}

func onSpot(w *kueue.Workload) { w.Status.Admission.PodSetAssignments[0].Flavors["gpu"] = "spot" }

const (
	lent     = " nodes: queue team has lent it idle quota"
	noMore   = " nodes: queue team has no more quota to lend"
	recalled = " nodes: queue team needs the quota that it lent"
	noGrant  = "none"

	requeue     = "requeue in 3s"
	createFirst = "create step 1; create step 2; create step 3; " + requeue
)

type elasticCase struct {
	name           string
	given          given
	grant, changes string
}

func testElastic(t *testing.T, cases []elasticCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			f, got := newFixture(t, test.given), noGrant
			if grant := f.Grant(); grant != nil {
				got = fmt.Sprintf("%d nodes: %s", grant.Nodes, grant.Why)
			}
			if got != test.grant {
				t.Errorf("Grant:\n got %s\nwant %s", got, test.grant)
			}
			f.expectChanges(test.changes)
		})
	}
}

func TestGrowing(t *testing.T) {
	inTwos := edited(in.RunPolicy("elastic: {step: 2}"))
	nodesExcluded := func(f *fixture) { f.MaxNodes, f.WhyMaxNodes = 3, "a node is excluded" }
	testElastic(t, []elasticCase{
		{"not a job of fixed size", given{grownTo(2)}, noGrant, nothing},
		{"not before the base is admitted", given{auto, theBase(quotaReserved)}, noGrant, nothing},
		{"Auto asks for three steps at a time", given{auto, grownTo(2)}, "2" + noMore, createFirst},
		{"Manual asks for its numNodes", given{manual(3), grownTo(2)}, "2" + noMore, "create step 1; " + requeue},
		{"pending steps are left to wait", given{auto, grownTo(2), step(1), step(2), step(3)}, "2" + noMore, requeue},
		{"so is one with reserved quota", given{manual(3), grownTo(2), step(1, quotaReserved)}, "2" + noMore, requeue},
		{"an admitted step counts as ready, and the job asks for the next before it resizes",
			given{auto, grownTo(2), step(1, fullyAdmitted), step(2), step(3)}, "2" + noMore, "step 1: PodsReady=True/Started; create step 4; " + requeue},
		{"it resizes when it has all that it asked for", given{auto, grownTo(8), runningOn(2)}, "8" + lent, nothing},
		{"or when Kueue refuses a step", given{manual(4), grownTo(3), runningOn(2), step(2, refused)}, "3" + lent, nothing},
		{"or doesn't answer within 3 s", given{manual(4), grownTo(3), runningOn(2), step(2, aged(4*time.Second))}, "3" + lent, nothing},
		{"the age of an admitted step doesn't end the wait", given{manual(4), grownTo(2), step(1, fullyAdmitted, ready, aged(time.Hour)), step(2)}, "2" + noMore, requeue},
		{"a pending step of a higher number will do", given{manual(3), grownTo(2), step(2)}, "2" + noMore, requeue},
		{"a step that was evicted before its admission is replaced", given{manual(3), grownTo(2), step(1, preempted, refused)}, "2" + noMore, "delete step 1"},
		{"a part of a step counts as a whole one", given{manual(3), grownTo(2), edited(in.RunPolicy("elastic: {minNodes: 3, maxNodes: 7, step: 2}"))},
			"2" + noMore, "create step 1; " + requeue},
		{"a job that has yet to start gets its base meanwhile", given{manual(4), grownTo(3), runningOn(0), step(2)}, "2" + lent, requeue},
		{"a refused step stays in the queue", given{manual(3), grownTo(2), step(1, refused, aged(time.Hour))}, "2" + noMore, nothing},
		{"a step may have several nodes", given{manual(6), inTwos, grownTo(2), step(1, fullyAdmitted, ready), step(2, refused)}, "4" + lent, nothing},
		{"a pending step of an earlier size is replaced", given{manual(4), grownTo(2), step(1, refused), inTwos}, "2" + noMore, "delete step 1"},
		{"admitted steps of an earlier size stay", given{manual(4), grownTo(4), inTwos}, "4" + noMore, nothing},
		{"no further than MaxNodes", given{auto, grownTo(3), nodesExcluded}, "3 nodes: a node is excluded", nothing},
		{"no further once a pod has succeeded", given{auto, grownTo(3), step(2), succeeded("node", 1, 3)}, "3" + noMore, "delete step 2"},
	})
}

func TestShrinking(t *testing.T) {
	ofEarlierBase := func(w *kueue.Workload) { w.OwnerReferences[0].UID = "earlier" }
	podsGone := func(f *fixture) { f.status().Attempt.State, f.usage.Nodes = "", 0 }
	baseGone := func(f *fixture) { f.Base = nil }
	fixedSize := edited(in.RunPolicy("elastic: {policy: Never, minNodes: null, maxNodes: null}"))
	testElastic(t, []elasticCase{
		{"a preempted step keeps its quota while its pod runs, and the job asks for no other",
			given{auto, grownTo(4), preemptedStep(2)}, "3" + recalled, requeue},
		{"it is deleted when the pod is gone", given{manual(4), grownTo(4), preemptedStep(2), runningOn(3)}, "3" + noMore, "delete step 2; " + requeue},
		{"of two, only the one whose pod is gone", given{manual(4), grownTo(4), preemptedStep(1), preemptedStep(2), runningOn(3)},
			"2" + recalled, "delete step 1; " + requeue},
		{"a step in the middle costs one node", given{manual(5), grownTo(5), preemptedStep(2)}, "4" + recalled, requeue},
		{"and its number is asked for again", given{manual(5), grownTo(3), step(3, fullyAdmitted, ready), runningOn(4)}, "4" + noMore, "create step 2; " + requeue},
		{"a pending step far ahead makes way for lower ones", given{auto, grownTo(2), step(4)}, "2" + noMore, "delete step 4; " + createFirst},
		{"scaling down keeps the quota while pods run", given{manual(3), grownTo(5)}, "3" + recalled, nothing},
		{"and then deletes the highest steps", given{manual(3), grownTo(5), runningOn(3)}, "3" + noMore, "delete step 2; delete step 3"},
		{"and those that are pending", given{manual(3), grownTo(2), step(2, refused), step(1, refused)}, "2" + noMore, "delete step 2"},
		{"a pending step that someone deletes loses its finalizer", given{manual(3), grownTo(2), step(1, refused, beingDeleted)}, "2" + noMore, "delete step 1"},
		{"a step of an earlier base is of no use", given{manual(3), grownTo(2), step(1, fullyAdmitted, ofEarlierBase)}, "2" + noMore, "delete step 1; " + requeue},
		{"evicting the base deletes pending steps at once", given{auto, grownTo(3), step(2), theBase(preempted), stopping}, noGrant, "delete step 2"},
		{"and the others when the pods are gone", given{auto, grownTo(3), podsGone, baseGone}, noGrant, "delete step 1"},
		{"so does the end of the job", given{auto, grownTo(3), podsGone, ended(api.PhaseSucceeded)}, "2" + recalled, "base: Finished=True/Succeeded; delete step 1"},
		{"a job that is no longer elastic keeps the steps that it runs on", given{auto, grownTo(3), fixedSize}, noGrant, nothing},
	})
}

func TestAStepOnAnotherFlavor(t *testing.T) {
	testElastic(t, []elasticCase{
		{"is deactivated, and the job asks for no other", given{auto, grownTo(2), step(1, fullyAdmitted, onSpot)}, "2" + noMore, "step 1: active=false; " + requeue},
		{"for a minute", given{auto, grownTo(2), step(1, deactivated, aged(20*time.Second))}, "2" + noMore, "requeue in 40s"},
		{"then it is deleted", given{manual(4), grownTo(2), step(1, deactivated, aged(time.Minute))}, "2" + noMore, "delete step 1; create step 2"},
		{"or sooner, if the job needs no step", given{manual(2), grownTo(2), step(1, deactivated)}, "2" + noMore, "delete step 1"},
	})
}

func TestWhereAJobDoesNotBorrow(t *testing.T) {
	check := func(onFlavors string) func(*fixture) {
		return clusterQueue("admissionChecksStrategy: {admissionChecks: [{name: machines, onFlavors: [" + onFlavors + "]}]}")
	}
	checked := func(flavor string) string {
		return " nodes: ClusterQueue shared has the admission check machines on flavor " + flavor +
			", and added nodes can't follow what a check decides; raise minNodes, or use a queue with no checks"
	}
	unlabelledSpot := func(f *fixture) { f.Flavors["spot"].NodeLabels = nil }
	spotForOtherResources := clusterQueue("resourceGroups: [{flavors: [{name: a100}]}, {flavors: [{name: spot}]}]")
	testElastic(t, []elasticCase{
		{"its ClusterQueue doesn't preempt", given{auto, grownTo(2), clusterQueue("preemption: {withinClusterQueue: Never}")},
			"2 nodes: ClusterQueue shared could not take a loan back; set its preemption.withinClusterQueue to LowerPriority", nothing},
		{"a step could evict another queue's job", given{auto, grownTo(2), clusterQueue("cohortName: all, preemption: {reclaimWithinCohort: Any}")},
			"2 nodes: ClusterQueue shared would evict other queues' jobs for a loan; set its preemption.reclaimWithinCohort to LowerPriority", nothing},
		{"which takes a cohort", given{auto, grownTo(2), clusterQueue("preemption: {reclaimWithinCohort: Any}")}, "2" + noMore, createFirst},
		{"its flavor is topology-aware", given{auto, grownTo(2), theBase(topologyAware)},
			"2 nodes: its flavor is topology-aware, and added nodes could land in another domain", nothing},
		{"an admission check covers every flavor", given{auto, grownTo(2), check("")}, "2" + checked("a100"), nothing},
		{"or its own, in which case it keeps the steps that it has", given{auto, grownTo(3), check("a100")}, "3" + checked("a100"), nothing},
		{"or one that node labels can't rule out", given{auto, grownTo(2), check("spot"), unlabelledSpot}, "2" + checked("spot"), nothing},
		{"but not one that they can", given{auto, grownTo(2), check("spot")}, "2" + noMore, createFirst},
		{"or one for other resources", given{auto, grownTo(2), check("spot"), unlabelledSpot, spotForOtherResources}, "2" + noMore, createFirst},
	})
}

const reclaims, neverReclaims = "spec: {preemption: {reclaimWithinCohort: LowerPriority}}", ""

// lender is another ClusterQueue in the cohort. The job's own has a nominal quota of 5 GPUs.
func lender(fields string, workloads ...kueue.Workload) func(*fixture) {
	return func(f *fixture) {
		f.ClusterQueue.Spec.CohortName = "all"
		var other kueue.ClusterQueue
		f.decode("metadata: {name: lender}, spec: {cohortName: all, "+gpus("a100", "nominalQuota: 4")+"}", &other)
		f.decode(fields, &other)
		// The cache of all Workloads has the job's own too.
		for _, own := range f.workloads() {
			workloads = append(workloads, *own)
		}
		if lenders := f.LendersThatCannotReclaim(Cohorts{ClusterQueues: []kueue.ClusterQueue{*f.ClusterQueue, other}}); lenders.Why != "" {
			f.LimitToNominalQuota(lenders, workloads)
		}
	}
}

func TestNominalQuota(t *testing.T) {
	const (
		hasPending  = "status: {pendingWorkloads: 1}"
		nominalOnly = " nodes: it uses only the nominal quota of ClusterQueue shared, because " +
			"ClusterQueue lender could not take a loan back; set its preemption.reclaimWithinCohort to LowerPriority"
		highest, lowest = 0, math.MinInt32
	)
	otherJob := func(gpus int32, changes ...func(*kueue.Workload)) kueue.Workload {
		w := kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: []kueue.PodSet{{Count: gpus}}}}
		for _, change := range changes {
			change(&w)
		}
		return w
	}
	withinNominal := func(w *kueue.Workload) { w.Annotations = map[string]string{"trainyard.dev/nominal-quota-only": "true"} }
	surplusAt := func(priority int32) func(*kueue.Workload) {
		return func(w *kueue.Workload) {
			w.Labels, w.Spec.Priority = map[string]string{"trainyard.dev/surplus-step": "1"}, &priority
			withinNominal(w)
		}
	}
	fromBeforeTheLimit := func(w *kueue.Workload) { w.Annotations = nil }
	twoStepsWithinNominal := func(f *fixture) {
		grownTo(4)(f)
		withinNominal(f.Surplus[0])
		withinNominal(f.Surplus[1])
	}
	const createOne = "create step 1; " + requeue
	testElastic(t, []elasticCase{
		{"no limit if the lender can reclaim", given{auto, grownTo(5), lender(reclaims)}, "5" + noMore, "create step 4; create step 5; create step 6; " + requeue},
		{"otherwise the job asks only for what fits", given{auto, grownTo(4), lender(neverReclaims)}, "4" + noMore, "create step 3; " + requeue},
		{"and says why it stops", given{auto, grownTo(5), lender(neverReclaims)}, "5" + nominalOnly, requeue},
		{"other jobs' quota counts", given{auto, grownTo(2), lender(neverReclaims, otherJob(2, quotaReserved))}, "2" + noMore, createOne},
		{"unless they are pending or finished", given{auto, grownTo(2), lender(neverReclaims, otherJob(2), otherJob(2, fullyAdmitted, finished))}, "2" + noMore, createFirst},
		{"surplus that outranks its steps counts", given{auto, grownTo(2), lender(neverReclaims, otherJob(2, fullyAdmitted, surplusAt(highest)))}, "2" + noMore, createOne},
		{"surplus that they outrank doesn't", given{auto, grownTo(2), lender(neverReclaims, otherJob(2, fullyAdmitted, surplusAt(lowest)))}, "2" + noMore, createFirst},
		{"nor does preempted surplus", given{auto, grownTo(2), lender(neverReclaims, otherJob(2, fullyAdmitted, preempted, surplusAt(highest)))}, "2" + noMore, createFirst},
		{"the job shrinks when another takes the nominal quota",
			given{auto, twoStepsWithinNominal, lender(neverReclaims, otherJob(2, fullyAdmitted))}, "3" + recalled, requeue},
		{"and then deletes its highest step",
			given{auto, twoStepsWithinNominal, runningOn(3), lender(neverReclaims, otherJob(2, fullyAdmitted))}, "3" + nominalOnly, "delete step 2; " + requeue},
		{"steps from before the limit stay", given{auto, grownTo(7), lender(neverReclaims)}, "7" + nominalOnly, requeue},
		{"until the lender has a pending Workload", given{auto, grownTo(7), lender(hasPending)}, "5" + recalled, requeue},
		{"or another job takes its share",
			given{auto, grownTo(7), lender(neverReclaims, otherJob(1, fullyAdmitted, surplusAt(highest)))}, "4" + recalled, requeue},
		{"which another's steps from before the limit don't do",
			given{auto, grownTo(7), lender(neverReclaims, otherJob(1, fullyAdmitted, surplusAt(highest), fromBeforeTheLimit))}, "7" + nominalOnly, requeue},
		{"a job asks for its share of what another took before the limit",
			given{auto, grownTo(2), lender(neverReclaims, otherJob(3, fullyAdmitted, surplusAt(lowest), fromBeforeTheLimit))}, "2" + noMore, createFirst},
		{"a job that is ending is not requeued", given{auto, grownTo(2), ended(api.PhaseTerminating), lender(neverReclaims)}, "2" + noMore, nothing},
	})
}

func TestMayBorrowFromCohort(t *testing.T) {
	for _, test := range []struct {
		name  string
		given given
		want  bool
	}{
		{"steps in a cohort", given{auto, grownTo(2), lender(reclaims)}, true},
		{"steps within the nominal quota", given{auto, grownTo(2), lender(neverReclaims)}, false},
		{"steps in no cohort", given{auto, grownTo(2)}, false},
		{"a base", given{auto}, false},
	} {
		f := newFixture(t, test.given)
		created := f.Changes(f.usage).Create
		if got := f.MayBorrowFromCohort(created); len(created) == 0 || got != test.want {
			t.Errorf("%s: got %t for %d new Workloads, want %t", test.name, got, len(created), test.want)
		}
	}
}

func TestSurplusWorkloads(t *testing.T) {
	f := newFixture(t, given{auto, edited(in.RunPolicy("elastic: {maxNodes: 6, step: 2}")), grownTo(2)})
	created := f.Changes(f.usage).Create
	if len(created) != 2 {
		t.Fatalf("created %d Workloads, want 2", len(created))
	}
	var pinned kueue.PodSet
	f.decode(`template: {spec: {nodeSelector: {accelerator: a100}, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		{nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]}}}}}`, &pinned)
	for i, priority := range []int32{math.MinInt32 + 750_000, math.MinInt32 + 250_000} {
		w := created[i]
		set := w.Spec.PodSets[0]
		if diff := cmp.Diff(
			[]any{priority, int32(2), "team", true, f.Base.Finalizers, pinned.Template.Spec.NodeSelector, pinned.Template.Spec.Affinity, 0},
			[]any{*w.Spec.Priority, set.Count, string(w.Spec.QueueName), metav1.IsControlledBy(w, f.Base), w.Finalizers,
				set.Template.Spec.NodeSelector, set.Template.Spec.Affinity, len(w.Annotations)},
		); diff != "" {
			t.Errorf("%s: priority, count, queue, owner, finalizers, node selector, affinity and annotations (-want +got):\n%s", w.Name, diff)
		}
	}

	lender("")(f)
	if w := f.Changes(f.usage).Create[0]; w.Annotations["trainyard.dev/nominal-quota-only"] == "" {
		t.Errorf("under a nominal limit, %s has the annotations %v", w.Name, w.Annotations)
	}
}
