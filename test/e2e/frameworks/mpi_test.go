//go:build e2e

package frameworks_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/code"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/folders"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var _ = Describe("Open MPI", Label("mpi"), func() {
	It("trains on two nodes whose names resolve late, and stops their sshd", func() {
		job := submitAheadOfDNS(example(scenario.NewNamespace(), "mpi"), 3, 2*time.Second)
		succeeds(job)

		log := logs(job, "launcher")
		Expect(log).To(And(ContainSubstring("host=mpi-node-0-0"), ContainSubstring("host=mpi-node-0-1")))
		learnedTogether(log, 2)
	})

	It("gives every rank the job's env as it was written", func() {
		const value = "it's \"`false`\" $HOME; \\ and\na second line"
		object := example(scenario.NewNamespace(), "mpi")
		trainer := object.Spec.Trainer
		trainer.NumNodes, trainer.NumProcPerNode = new(int32(1)), new(int32(2))
		// The test machine may have fewer cores than there are ranks to bind.
		trainer.Command = []string{"mpirun", "--bind-to", "none", "printenv", "AWKWARD"}
		trainer.Env = append(trainer.Env, corev1.EnvVar{Name: "AWKWARD", Value: value})
		job := submit(object)
		succeeds(job)
		Expect(strings.Count(logs(job, "launcher"), value)).To(Equal(2))
	})

	It("runs every rank in the shipped folder, with the Python that has the requirements", func() {
		ns, folder := scenario.NewNamespace(), folders.Tree{"r.txt": "644 mpi4py", "where.py": "644 import os, sys; print(os.getcwd(), sys.prefix)"}.Write(GinkgoT().TempDir())
		archive := lo.Must(code.Pack(folder, folder+"/r.txt"))
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "code"}, Data: map[string][]byte{"part": archive.Data}}
		Expect(scenario.Client.Create(scenario.Ctx, secret)).To(Succeed())
		object := example(ns, "mpi")
		object.Spec.Code = &api.Code{SecretNames: []string{secret.Name}, Digest: archive.Digest, Requirements: &archive.Requirements}
		object.Spec.Trainer.Command, object.Spec.Trainer.Args = []string{"mpirun", "python3", "where.py"}, nil
		object.Spec.Trainer.WorkingDir = new("/trainyard-code")
		job := submit(object)
		succeeds(job)
		Expect(strings.Count(logs(job, "launcher"), "/trainyard-code /trainyard-packages")).To(Equal(2))
	})

	DescribeTable("runs ranks in a launcher that is one of the nodes", func(nodes int) {
		ns := scenario.NewNamespace()
		shipped := &api.ClusterTrainingRuntime{}
		Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKey{Name: "mpi-distributed"}, shipped)).To(Succeed())
		runtime := &api.TrainingRuntime{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "solo"}, Spec: shipped.Spec}
		runtime.Spec.MLPolicy.MPI.RunLauncherAsNode = new(true)
		Expect(scenario.Client.Create(scenario.Ctx, runtime)).To(Succeed())

		object := example(ns, "mpi")
		object.Spec.RuntimeRef = api.RuntimeRef{Name: runtime.Name, Kind: new("TrainingRuntime")}
		trainer := object.Spec.Trainer
		trainer.NumNodes, trainer.NumProcPerNode = new(int32(nodes)), new(int32(2))
		trainer.Command = []string{"mpirun", "--bind-to", "none", "sh", "-c", "echo rank on $HOSTNAME"}
		job := submit(object)
		succeeds(job)
		log := logs(job, "launcher")
		Expect(strings.Count(log, "rank on mpi-launcher-0-0")).To(Equal(2))
		Expect(strings.Count(log, "rank on ")).To(Equal(2 * nodes))
	}, Entry("alone", 1), Entry("with another", 2))
})
