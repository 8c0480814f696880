package scenario

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Carrier passes a request on to the API server, or answers in its place.
type Carrier func(upstream http.RoundTripper, request *http.Request) (*http.Response, error)

// StartProxy returns a kubeconfig that acts as the original does, and whose requests go through carry.
func StartProxy(original string, carry Carrier) string {
	config, err := clientcmd.BuildConfigFromFlags("", original)
	Expect(err).NotTo(HaveOccurred())
	upstream, err := rest.TransportFor(config)
	Expect(err).NotTo(HaveOccurred())
	target, err := url.Parse(config.Host)
	Expect(err).NotTo(HaveOccurred())

	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: RoundTripper(func(request *http.Request) (*http.Response, error) { return carry(upstream, request) }),
		ErrorLog:  log.New(io.Discard, "", 0),
	})
	DeferCleanup(server.Close)
	kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "proxy",
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
	}, kubeconfig)).To(Succeed())
	return kubeconfig
}

// RoundTripper makes an http.RoundTripper of a function.
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (f RoundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }
