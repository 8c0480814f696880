package release_test

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

func otherValues() {
	It("takes new values and keeps the earlier ones, also while it fails closed with no controller", func() {
		ns := scenario.NewNamespace()
		install("--set=podLabels.team=platform")
		first := deployment()

		install("--reset-then-reuse-values", watching(ns), "--set=commonLabels.owner=ml,image.tag=20300102,webhook.failurePolicy=Fail",
			"--set-json=networkPolicy="+`{"enabled": true, "agentsAlsoFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "egress": [{"ports": [{"port": 6443}]}]}`)
		Expect(deployment()).To(And(HaveField("UID", first.UID),
			HaveField("Spec.Template.Labels", And(HaveKeyWithValue("team", "platform"), HaveKeyWithValue("owner", "ml")))))
		startController(ns)
		ns.Submit("job", torch).Await(api.PhaseRunning)

		Expect(scenario.Cluster.StopController(scenario.Ctx)).To(Succeed())
		install("--reset-then-reuse-values", "--set=global.imageRegistry=mirror.example.com")
		Expect(deployment().Spec.Template.Spec.Containers[0].Image).To(Equal("mirror.example.com/trainyard:20300102"))
		Expect(scenario.Run("kubectl", "get", "clustertrainingruntime", "torch-distributed", "--output=yaml")).To(ContainSubstring("image: mirror.example.com/"))
	})

	It("rolls out on the host's network, with as many replicas as nodes", func() {
		install("--set=hostNetwork=true")
		install("--set=hostNetwork=true,image.tag=next")
		Eventually(func() []corev1.Pod {
			var pods corev1.PodList
			Expect(scenario.Client.List(scenario.Ctx, &pods, home.In())).To(Succeed())
			return pods.Items
		}).Should(And(HaveLen(2), HaveEach(And(
			HaveField("Status.Phase", corev1.PodRunning),
			HaveField("Spec.DNSPolicy", corev1.DNSClusterFirstWithHostNet),
			HaveField("Spec.Containers", ConsistOf(And(HaveField("Image", HaveSuffix(":next")), HaveField("Ports", HaveEach(HaveField("HostPort", Not(BeZero()))))))),
		))))
	})

	It("is refused on CRDs that differ, unless that check is off", func() {
		install()
		scenario.Run("kubectl", "patch", "crd", "trainingruntimes.trainyard.dev", "--type=json",
			`--patch=[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/description", "value": "An older one."}]`)
		DeferCleanup(applyCRDs, "--kustomize=manifests/base/crds")
		Expect(tryInstall()).To(MatchError(ContainSubstring("trainingruntimes.trainyard.dev is not this chart's")))
		install("--set=checks.crds=false")
	})

	It("serves cert-manager's certificate and its renewal, with no right on webhook configurations", func() {
		applyCRDs("--filename=" + filepath.Join(scenario.Tool("cert-manager-crds"), "manifests"))
		ns, mounted := scenario.NewNamespace(), GinkgoT().TempDir()
		// Helm would wait for cert-manager's controllers, whose part this spec plays.
		flags := []string{"--set=certManager.enabled=true,webhook.failurePolicy=Fail", "--wait=hookOnly"}
		install(append(flags, "--set=certManager.issuerRef.kind=ClusterIssuer,certManager.issuerRef.name=platform")...)
		Expect(home.Kubectl("get", "issuers,certificates", "--output=name")).To(Equal("certificate.cert-manager.io/trainyard-webhook\n"))
		install(flags...)

		By("following the references from the webhook and the pod to the self-signed issuer")
		field := func(object, path string) string { return home.Kubectl("get", object, "--output=jsonpath={"+path+"}") }
		Expect(field("validatingwebhookconfiguration/trainyard", `.metadata.annotations.cert-manager\.io/inject-ca-from`)).To(Equal(string(home) + "/trainyard-webhook"))
		Expect(field("certificate/trainyard-webhook", ".spec.dnsNames[0]")).To(Equal(field("service/trainyard-webhook", ".metadata.name") + "." + string(home) + ".svc"))
		Expect(field("deployment/trainyard-controller", "..secret.secretName")).To(Equal(field("certificate/trainyard-webhook", ".spec.secretName")))
		issuer := "issuer/" + field("certificate/trainyard-webhook", ".spec.issuerRef.name")
		Expect(field(issuer, ".spec.ca.secretName")).To(Equal(field("certificate/trainyard-ca", ".spec.secretName")))
		Expect(field("issuer/"+field("certificate/trainyard-ca", ".spec.issuerRef.name"), ".spec")).To(Equal(`{"selfSigned":{}}`))

		refusals := watchForRefusals()
		issueCertificate(mounted)
		startController(ns, field("deployment/trainyard-controller", `..volumeMounts[?(@.name=="webhook-tls")].mountPath`), mounted)
		for _, verb := range []string{"list", "watch", "update"} {
			request := authorizationv1.ResourceAttributes{Verb: verb, Group: admissionregistrationv1.GroupName, Resource: "validatingwebhookconfigurations", Name: "trainyard"}
			Expect(controllerMay(request, "")).To(BeFalse(), verb)
		}

		By("renewing it, after which the API server trusts only the new one")
		renewed := issueCertificate(mounted)
		Eventually(func() error {
			connection, err := tls.Dial("tcp", webhookAddress(), &tls.Config{RootCAs: renewed})
			if err == nil {
				err = connection.Close()
			}
			return err
		}).Should(Succeed())
		Eventually(ns.TryApply).WithArguments(scenario.Manifest("job", torch)).Should(Succeed())
		ns.Follow("job").Await(api.PhaseRunning)
		Expect(refusals()).To(BeEmpty())
	})
}

// issueCertificate does what cert-manager, its CA injector and the kubelet do together, and returns the new authority.
func issueCertificate(mounted string) *x509.CertPool {
	GinkgoHelper()
	chain, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(filepath.Join(mounted, corev1.TLSCertKey), chain, 0o600)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(mounted, corev1.TLSPrivateKeyKey), key, 0o600)).To(Succeed())
	configuration := &admissionregistrationv1.ValidatingWebhookConfiguration{}
	Expect(scenario.Client.Get(scenario.Ctx, client.ObjectKey{Name: "trainyard"}, configuration)).To(Succeed())
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].ClientConfig.CABundle = chain
	}
	Expect(scenario.Client.Update(scenario.Ctx, configuration)).To(Succeed())
	authority, err := cert.NewPoolFromBytes(chain)
	Expect(err).NotTo(HaveOccurred())
	return authority
}
