//go:build e2e

package frameworks_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const service = `apiVersion: v1
kind: Service
metadata: {name: %s}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {%s: %s, held: back}}`

// submitAheadOfDNS submits a job whose pods' names don't resolve until so many of them have been running
// for that long. JobSet keeps a Service that is already there, and this one at first selects nothing.
func submitAheadOfDNS(object *api.TrainJob, pods int, delay time.Duration) *scenario.Job {
	GinkgoHelper()
	ns := scenario.Namespace(object.Namespace)
	ns.Apply(fmt.Sprintf(service, object.Name, jobset.JobSetNameKey, object.Name))
	job := submit(object)
	Eventually(func() []*corev1.Pod {
		return slices.DeleteFunc(job.Pods(), func(pod *corev1.Pod) bool {
			containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
			return !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil })
		})
	}).Should(HaveLen(pods))
	Consistently(job.Status, delay).Should(And(HaveField("Failures", BeEmpty()), Not(ended)))
	scenario.Patch(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name}}, "spec: {selector: {held: null}}")
	return job
}
