package frameworks_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("An MPI job", func() {
	key := func(job *scenario.Job) []byte {
		GinkgoHelper()
		var secret corev1.Secret
		Expect(ns.Get(job.Name+"-mpi-ssh-auth", &secret)).To(Succeed())
		return secret.Data[corev1.SSHAuthPrivateKey]
	}

	It("has a key of its own, which a restart keeps, and a hostfile that names the new pods", func() {
		job, other := ns.Submit("one", on("mpi-distributed")), ns.Submit("two", on("mpi-distributed"))
		job.Await(api.PhaseRunning)
		other.Await(api.PhaseRunning)
		first := key(job)
		Expect(first).NotTo(Equal(key(other)))

		scenario.Exit(job.Pod("launcher", 0), 1, "")
		job.Await(api.PhaseRunning, scenario.Restarted(1))
		Expect(key(job)).To(Equal(first))
		var hostfile corev1.ConfigMap
		Expect(ns.Get("one-mpi-hostfile", &hostfile)).To(Succeed())
		subdomain := job.Pod("node", 0).Spec.Subdomain
		Expect(hostfile.Data).To(HaveKeyWithValue("hostfile", "one-node-0-0."+subdomain+" slots=1\none-node-0-1."+subdomain+" slots=1\n"))
	})
})
