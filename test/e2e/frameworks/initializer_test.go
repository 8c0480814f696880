//go:build e2e

package frameworks_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

const seaweedFS = `apiVersion: v1
kind: Secret
metadata: {name: s3-identities}
stringData:
  s3.json: '{"identities": [{"name": "reader", "credentials": [{"accessKey": "trainyard", "secretKey": "only-for-this-test"}], "actions": ["Read", "List"]}]}'
---
apiVersion: v1
kind: Pod
metadata: {name: seaweedfs}
spec:
  terminationGracePeriodSeconds: 0
  volumes: [{name: identities, secret: {secretName: s3-identities}}]
  containers:
  - name: weed
    image: chrislusf/seaweedfs:4.18
    command: [weed, -logtostderr, server, -dir=/tmp, -ip=127.0.0.1, -ip.bind=0.0.0.0, -master.telemetry=false,
      -master.volumeSizeLimitMB=64, -volume.max=32, -s3, -s3.config=/identities/s3.json, -s3.port.iceberg=0]
    env: [{name: AWS_EC2_METADATA_DISABLED, value: "true"}]
    volumeMounts: [{name: identities, mountPath: /identities}]
    readinessProbe: {tcpSocket: {port: 8333}, periodSeconds: 1}`

const keys = `apiVersion: v1
kind: Secret
metadata: {name: s3-keys}
stringData: {ACCESS_KEY_ID: trainyard, SECRET_ACCESS_KEY: only-for-this-test, ENDPOINT: "http://%s:8333"}`

// rows is CSV of points that lie along the axes of these classes.
func rows(classes ...int) string {
	var text strings.Builder
	random := rand.New(rand.NewPCG(1, uint64(len(classes))))
	for range 50 {
		for _, class := range classes {
			point := [4]float64{random.Float64(), random.Float64(), random.Float64(), random.Float64()}
			point[class] += 2
			fmt.Fprintf(&text, "%d,%f,%f,%f,%f\n", class, point[0], point[1], point[2], point[3])
		}
	}
	return text.String()
}

var _ = Describe("A dataset in S3", Label("initializer"), Ordered, func() {
	var store corev1.Pod

	BeforeAll(func() {
		ns := scenario.NewNamespace()
		ns.Apply(seaweedFS)
		Eventually(func(g Gomega) {
			g.Expect(ns.Get("seaweedfs", &store)).To(Succeed())
			g.Expect(store.Status.ContainerStatuses).To(ConsistOf(HaveField("Ready", true)))
		}).Should(Succeed())
		DeferCleanup(func() { Expect(scenario.Client.Delete(scenario.Ctx, &store)).To(Succeed()) })

		for name, text := range map[string]string{"train/a.csv": rows(0, 1), "train/b.csv": rows(2, 3), "test.csv": rows(0, 1, 2, 3)} {
			// The filer takes files without a signature, once it has a volume for them.
			Eventually(func(g Gomega) {
				curl := scenario.Cluster.Command(scenario.Ctx, "curl", "--silent", "--show-error", "--fail", "--max-time", "20", "--noproxy", "*",
					"--form", "file=@-", "http://"+store.Status.PodIP+":8888/buckets/datasets/clusters/"+name)
				curl.Stdin = strings.NewReader(text)
				output, err := curl.CombinedOutput()
				g.Expect(err).NotTo(HaveOccurred(), "%s", output)
			}).Should(Succeed())
		}
	})

	fromS3 := func() *api.TrainJob {
		ns := scenario.NewNamespace()
		ns.Apply(fmt.Sprintf(keys, store.Status.PodIP))
		return example(ns, "initializer")
	}

	It("is downloaded before training starts, and read by every node", func() {
		job := submit(fromS3())
		succeeds(job)
		learnedTogether(logs(job, "node"), 2)

		folder := filepath.Join(job.Namespace.VolumeOf(job.Name+"-workspace"), "dataset", "train")
		Expect(ownership(folder)).To(Equal("65532:65532 dgrwxrwxr-x"), "a program of another user can write there")
	})

	It("reaches a folder of root's on a team's volume, as the trainer would", func() {
		object := fromS3()
		ns := scenario.Namespace(object.Namespace)
		ns.Apply(teamClaim)
		folder := filepath.Join(ns.VolumeOf("team"), "dataset")
		Expect(os.Mkdir(folder, 0o755)).To(Succeed())
		before := ownership(folder)
		object.Spec.Workspace, object.Spec.Trainer.Command = &api.Workspace{ClaimName: new("team")}, []string{"test", "-s", "/workspace/dataset/test.csv"}
		succeeds(submit(object))
		Expect(ownership(folder)).To(Equal(before))
	})

	// With no DAC_OVERRIDE, root is refused like any other user, which is what an NFS server does to it by default.
	It("is written as the folder's owner, where root has no rights", func() {
		ns := scenario.NewNamespace()
		ns.Apply(fmt.Sprintf(keys, store.Status.PodIP) + "\n---\n" + teamClaim)
		root := ns.VolumeOf("team")
		Expect(os.Chown(root, 1234, 1234)).To(Succeed())
		ns.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: squashed}, spec: {restartPolicy: Never, volumes: [{name: team, persistentVolumeClaim: {claimName: team}}],
  initContainers: [{name: prepare, image: "trainyard.dev/trainyard:dev", command: [trainyard-initializer, prepare, --claim=/claim, --sub-path=runs/1, --folder=dataset],
    volumeMounts: [{name: team, mountPath: /claim}], securityContext: &squashed {runAsUser: 0, capabilities: {drop: [ALL], add: [SETGID, SETUID]}}}],
  containers: [{name: download, image: "trainyard.dev/trainyard:dev", command: [trainyard-initializer, dataset], volumeMounts: [{name: team, mountPath: /workspace, subPath: runs/1}],
    env: [{name: STORAGE_URI, value: "s3://datasets/clusters/"}], envFrom: [{secretRef: {name: s3-keys}}],
    securityContext: *squashed}]}}`)
		file := filepath.Join(root, "runs/1/dataset/test.csv")
		Eventually(file).Should(BeARegularFile())
		Expect(ownership(file)).To(HavePrefix("1234:1234 "))
	})

	DescribeTable("is deleted with its job unless the program has written beside it", func(script string, output api.Output) {
		object := fromS3()
		object.Spec.Trainer.Command = []string{"sh", "-c", script}
		job := submit(object)
		job.Await(api.PhaseSucceeded, HaveField("Output", output))
		Expect(scenario.Client.Delete(scenario.Ctx, object)).To(Succeed())
		Eventually(job.Namespace.Get).WithArguments(job.Name, &api.TrainJob{}).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))

		claim := &corev1.PersistentVolumeClaim{}
		Expect(client.IgnoreNotFound(job.Namespace.Get(job.Name+"-workspace", claim))).To(Succeed())
		Expect(claim.UID != "" && claim.DeletionTimestamp == nil).To(Equal(output == api.OutputFound), "whether the claim stays")
		if output == api.OutputFound {
			Expect(job.Events()).To(ContainElement(HavePrefix("OutputInDownloadsClaim")))
		}
	},
		Entry("with nothing written", "cat /workspace/dataset/test.csv", api.OutputNone),
		Entry("with a model from one pod", `[ $TRAININGJOB_REPLICA_INDEX = 0 ] || touch /workspace/output/model.pt`, api.OutputFound),
	)

	It("fails the job at once if it is missing, and the status says which", func() {
		object := fromS3()
		object.Spec.Initializer.Dataset.StorageURI = new("s3://datasets/misspelt.csv")
		job := submit(object)

		status := job.Await(api.PhaseFailed, scenario.Restarted(0))
		Expect(status.Failures).To(ConsistOf(And(
			HaveField("Role", api.StepDataset), HaveField("ExitCode", HaveValue(BeEquivalentTo(2))), scenario.Saying("misspelt.csv"))))
		Expect(job.Pods()).To(HaveLen(1), "no training pod is made")
	})
})
