package webhook

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// The names of the webhook's objects in the installation.
const (
	configurationName = "trainyard"
	serviceName       = "trainyard-webhook"
	secretName        = "trainyard-webhook-cert"
)

// Options configures the webhook.
type Options struct {
	Chain framework.Chain
	// Namespace is Trainyard's own.
	Namespace string
	// Watched are the namespaces whose jobs the controller runs.
	Watched kube.Namespaces
	// Address is the HOST:PORT to listen on.
	Address string
	// CertDir holds a certificate that someone else renews. If it is empty, the webhook makes its own.
	CertDir string
	// ScratchDir is a folder that the webhook may write to.
	ScratchDir string
}

// Setup adds the webhook, and what keeps its certificate fresh, to a manager. Every replica serves it.
func Setup(mgr manager.Manager, options Options) error {
	host, portText, badAddress := net.SplitHostPort(options.Address)
	port, badPort := strconv.Atoi(portText)
	if err := cmp.Or(badAddress, badPort); err != nil {
		return fmt.Errorf("--webhook-bind-address: %w", err)
	}
	// Unless it is given GetCertificate, the server loads the files in CertDir, and again whenever they change.
	serving := webhook.Options{Host: host, Port: port, CertDir: options.CertDir}
	if options.CertDir == "" {
		certificate, err := rotateCertificate(mgr, options)
		if err != nil {
			return fmt.Errorf("setting up the webhook's certificate: %w", err)
		}
		serving.TLSOpts = append(serving.TLSOpts, func(config *tls.Config) { config.GetCertificate = certificate })
	}
	server := webhook.NewServer(serving)
	server.Register("/validate", &admission.Webhook{Handler: &validator{chain: options.Chain, watched: options.Watched, cached: mgr.GetCache(), apiReader: mgr.GetAPIReader()}})
	server.Register("/validate-child", &admission.Webhook{Handler: childValidator{watched: options.Watched, cached: mgr.GetCache(), apiReader: mgr.GetAPIReader()}})
	return errors.Join(mgr.AddReadyzCheck("webhook", server.StartedChecker()), mgr.Add(server))
}

// rotateCertificate keeps a certificate in the Secret, and serves it straight from there. A mounted
// Secret would reach a new installation only a minute later.
func rotateCertificate(mgr manager.Manager, options Options) (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	key := client.ObjectKey{Namespace: options.Namespace, Name: secretName}
	secrets, err := kube.AddCache(mgr, cache.Options{
		DefaultNamespaces:    map[string]cache.Config{key.Namespace: {}},
		DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", key.Name),
	})
	if err != nil {
		return nil, err
	}
	// The rotator gives up unless it finds a file where a mounted certificate would be.
	if err := os.WriteFile(filepath.Join(options.ScratchDir, corev1.TLSCertKey), nil, 0o600); err != nil {
		return nil, err
	}
	err = rotator.AddRotator(oneSecretManager{mgr}, &rotator.CertRotator{
		SecretKey:      key,
		CertDir:        options.ScratchDir,
		CAName:         "trainyard-ca",
		CAOrganization: "trainyard",
		DNSName:        serviceName + "." + key.Namespace + ".svc",
		// For a controller that runs beside the API server instead of in a pod.
		ExtraDNSNames: []string{"localhost"},
		IsReady:       make(chan struct{}),
		Webhooks:      []rotator.WebhookInfo{{Name: configurationName, Type: rotator.Validating}},
	})
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		secret := &corev1.Secret{}
		if err := secrets.Get(hello.Context(), key, secret); err != nil {
			return nil, err
		}
		certificate, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		return &certificate, err
	}, err
}

// oneSecretManager narrows the rotator's watch, which would take in every Secret of the namespace and has no
// option against that. RBAC allows a list or a watch of one name only if the request selects that name.
type oneSecretManager struct{ manager.Manager }

func (m oneSecretManager) GetConfig() *rest.Config {
	config := rest.CopyConfig(m.Manager.GetConfig())
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return oneSecretTransport{next} })
	return config
}

type oneSecretTransport struct{ next http.RoundTripper }

func (t oneSecretTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/secrets") {
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", secretName).String())
		request.URL.RawQuery = query.Encode()
	}
	return t.next.RoundTrip(request)
}
