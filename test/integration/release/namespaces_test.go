package release_test

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	torch = "runtimeRef: {name: torch-distributed}\ntrainer: {numNodes: 2, resourcesPerNode: {requests: {cpu: 1}}}\n"
	auto  = "runtimeRef: {name: torch-distributed}\ntrainer: {resourcesPerNode: {requests: {cpu: 1}}}\n" +
		"runPolicy: {elastic: {policy: Auto, minNodes: 1, maxNodes: 3, allowRestart: true}}"
)

func watching(namespaces ...scenario.Namespace) string {
	list, _ := json.Marshal(namespaces)
	return "--set-json=watchNamespaces=" + string(list)
}

func watchedNamespaces() {
	It("fails closed from its first install, runs jobs with rights only there, and names what it can't do", func() {
		plain, queued, unwatched := scenario.NewNamespace(), scenario.NewNamespace(), scenario.NewNamespace()
		refusals := watchForRefusals()
		install(watching(plain, queued), "--set=webhook.failurePolicy=Fail")
		Expect(submitFaultyJob(plain)).To(MatchError(ContainSubstring("failed calling webhook")))
		Expect(submitFaultyJob(unwatched)).To(Succeed(), "an unwatched namespace never depends on the controller")
		Expect(scenario.Cluster.StartKueue(scenario.Ctx, cluster.KueueOptions{})).To(Succeed())
		startController(plain)
		expectRightsOnlyIn(plain, unwatched)

		By("refusing a job that it would never run, and a bad edit of a shipped runtime")
		Eventually(submitFaultyJob).WithArguments(unwatched).Should(MatchError(And(
			ContainSubstring("runs no jobs in namespace %s", unwatched), ContainSubstring(string(queued)), ContainSubstring("watchNamespaces"))))
		Expect(scenario.TryPatch(&api.ClusterTrainingRuntime{ObjectMeta: metav1.ObjectMeta{Name: "torch-distributed"}}, "spec: {roles: [{name: unheard-of}]}")).
			To(MatchError(ContainSubstring("unheard-of")))

		queued.AddCPUQueue(4, "cohortName: NAMESPACE, "+scenario.Preempting)
		queued.Apply(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: NAMESPACE-lender}, spec: {cohortName: NAMESPACE,
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: NAMESPACE-any, resources: [{name: cpu, nominalQuota: 1}]}]}]}}`)
		job := plain.Submit("job", torch+"workspace: {size: 1Gi, storageClassName: shared, whenDeleted: Delete}")
		mpi := plain.Submit("mpi", "runtimeRef: {name: mpi-distributed}\ntrainer: {command: [mpirun, train]}")
		unqueued := plain.Submit("auto", auto)
		borrower := queued.Submit("borrower", auto, scenario.InQueue)

		By("restarting a job with a workspace")
		job.Await(api.PhaseRunning, scenario.OnNodes(2))
		scenario.Exit(job.Pod("node", 1), 1, "KeyError: 'x'")
		job.Await(api.PhaseRunning, scenario.Restarted(1), scenario.OnNodes(2))
		mpi.Await(api.PhaseRunning)

		By("holding elastic jobs that would need to see other namespaces")
		Eventually(unqueued.Condition).WithArguments(api.ConditionScalingLimited).Should(scenario.Because("WatchedNamespaces"))
		unqueued.Await(api.PhaseRunning, scenario.OnNodes(1))
		Eventually(borrower.Condition).WithArguments(api.ConditionScalingLimited).Should(And(
			scenario.Saying("held at 1 node:"), scenario.Saying("watches only some namespaces"), scenario.Saying("reclaimWithinCohort")))
		Expect(borrower.Workloads()).To(HaveLen(1))

		By("growing the queued one, once the lender can take a loan back")
		lender := queued.ClusterQueue()
		lender.Name += "-lender"
		scenario.Patch(lender, "spec: {preemption: {reclaimWithinCohort: LowerPriority}}")
		borrower.Await(api.PhaseRunning, scenario.OnNodes(3))

		By("cleaning up after jobs")
		job.Finish()
		job.Await(api.PhaseSucceeded)
		for _, ns := range []scenario.Namespace{plain, queued} {
			ns.Kubectl("delete", "trainjobs", "--all", "--wait=false")
		}
		for _, ns := range []scenario.Namespace{plain, queued} {
			// The garbage collector may have yet to discover Trainyard's kinds, so this lists what the controller itself removes.
			Eventually(ns.Kubectl).WithArguments("get", "trainjobs,workloads,controllerrevisions", "--output=name").Should(BeEmpty())
		}
		Eventually(plain.Kubectl).WithArguments("get", "persistentvolumeclaims", "--output=name").Should(BeEmpty())
		Expect(refusals()).To(BeEmpty())
	})

	It("goes on when one of them is deleted, and watches all again after an upgrade", func() {
		kept, doomed, other := scenario.NewNamespace(), scenario.NewNamespace(), scenario.NewNamespace()
		install(watching(kept, doomed))
		startController(kept)
		scenario.Run("kubectl", "delete", "namespace", string(doomed))
		Eventually(contentOf).WithArguments(scenario.Cluster.ControllerLog()).Should(ContainSubstring("and are now [%s]", kept))
		startController(kept)
		Expect(contentOf(scenario.Cluster.ControllerLog())).To(MatchRegexp("Leaving out.*%s", doomed))
		kept.Submit("job", torch).Await(api.PhaseRunning)

		install("--reset-values")
		startController(other)
		other.Submit("job", torch).Await(api.PhaseRunning)
		Expect(kept.Kubectl("get", "roles,rolebindings", "--output=name")).To(BeEmpty())

		By("refusing an upgrade that would abandon a job")
		Expect(tryInstall(watching(kept))).To(MatchError(ContainSubstring("leaves out %s, which has the TrainJob job", other)))
		install(watching(kept), "--set=checks.unwatchedJobs=false")
	})
}

// expectRightsOnlyIn goes through every rule that the controller has by default. The API server says which resources have a namespace.
func expectRightsOnlyIn(watched, unwatched scenario.Namespace) {
	GinkgoHelper()
	var whole rbacv1.ClusterRole
	for document := range strings.SplitSeq(contentOf("../../../manifests/base/rbac/controller.yaml"), "\n---\n") {
		if strings.Contains(document, "\nkind: ClusterRole\n") {
			Expect(yaml.UnmarshalStrict([]byte(document), &whole)).To(Succeed())
		}
	}
	Expect(whole.Rules).NotTo(BeEmpty())
	for _, rule := range whole.Rules {
		for _, resource := range rule.Resources {
			request := authorizationv1.ResourceAttributes{Group: rule.APIGroups[0], Verb: rule.Verbs[0], Name: strings.Join(rule.ResourceNames, "")}
			request.Resource, request.Subresource, _ = strings.Cut(resource, "/")
			needed := watched
			switch {
			case resource == "leases":
				needed = scenario.Namespace(corev1.NamespaceNodeLease)
			case isClusterScoped(request):
				Expect(controllerMay(request, "")).To(BeTrue(), "add %s to $clusterScoped in the chart's rbac.yaml", resource)
				continue
			}
			Expect(controllerMay(request, needed)).To(BeTrue(), "%s in %s", resource, needed)
			Expect(controllerMay(request, unwatched)).To(BeFalse(), "%s in an unwatched namespace", resource)
		}
	}
}

func isClusterScoped(request authorizationv1.ResourceAttributes) bool {
	GinkgoHelper()
	kind, err := scenario.Client.RESTMapper().KindFor(schema.GroupVersionResource{Group: request.Group, Resource: request.Resource})
	if meta.IsNoMatchError(err) {
		Expect(request.Resource).To(Equal("podgroups"), "only the gang schedulers are missing from this cluster")
		return false
	}
	Expect(err).NotTo(HaveOccurred())
	mapping, err := scenario.Client.RESTMapper().RESTMapping(kind.GroupKind())
	Expect(err).NotTo(HaveOccurred())
	return mapping.Scope.Name() == meta.RESTScopeNameRoot
}

func controllerMay(request authorizationv1.ResourceAttributes, in scenario.Namespace) bool {
	GinkgoHelper()
	request.Namespace = string(in)
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: "system:serviceaccount:" + string(home) + ":trainyard-controller", ResourceAttributes: &request,
	}}
	Expect(scenario.Client.Create(scenario.Ctx, review)).To(Succeed())
	return review.Status.Allowed
}
