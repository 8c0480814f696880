//go:build e2e

package upgrade_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	"k8s.io/client-go/util/cert"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

const (
	// gateway is where real pods reach the cluster's own network.
	gateway = "10.88.0.1"
	// requestsPerDownload are one for the file's size, and one for its content.
	requestsPerDownload = 2
)

var datasetContent = strings.Repeat("0123456789", 1000)

// dataset serves one file to pods, over HTTPS.
type dataset struct {
	// initializer is the field of a job's spec that downloads it.
	initializer string
	// slow makes a download take hours, without ever timing out.
	slow     atomic.Bool
	requests atomic.Int32
}

func serveDataset(name string) *dataset {
	GinkgoHelper()
	chain, key := lo.Must2(cert.GenerateSelfSignedCertKey(gateway, nil, nil))
	port := lo.Must(scenario.Cluster.Port(scenario.Ctx, name))
	d := &dataset{initializer: fmt.Sprintf("initializer: {dataset: {storageUri: 'https://%s:%s/data.txt', env: [{name: CA_CERTIFICATES, value: %q}]}}\n", gateway, port, chain)}

	// The cluster has a network of its own, which a socket file leads out of.
	socket := filepath.Join(scenario.Cluster.Dir, name+".sock")
	server := &httptest.Server{Listener: lo.Must(net.Listen("unix", socket)), Config: &http.Server{Handler: d, ReadHeaderTimeout: time.Minute}}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{lo.Must(tls.X509KeyPair(chain, key))}}
	server.StartTLS()
	DeferCleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	Expect(scenario.Cluster.Spawn(scenario.Ctx, name, "socat", "TCP-LISTEN:"+port+",fork,bind="+gateway, "UNIX-CONNECT:"+socket)).To(Succeed())
	return d
}

func (d *dataset) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.requests.Add(1)
	w.Header().Set("Content-Length", strconv.Itoa(len(datasetContent)))
	rest := strings.NewReader(datasetContent)
	for tick := time.Tick(time.Second); d.slow.Load() && r.Context().Err() == nil; <-tick {
		_, _ = io.CopyN(w, rest, 1)
		_ = http.NewResponseController(w).Flush()
	}
	_, _ = io.Copy(w, rest)
}

// workspaceFile reads a file in a job's workspace.
func workspaceFile(job *scenario.Job, name string) string {
	GinkgoHelper()
	text, err := os.ReadFile(filepath.Join(job.Namespace.VolumeOf(job.Name+"-workspace"), name))
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}
