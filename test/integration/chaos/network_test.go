package chaos_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trainyard-dev/trainyard/test/scenario"
)

// network stands between the controllers and the API server, and is unreliable.
type network struct {
	kubeconfig string
	faults     atomic.Int64
	// down keeps every proxy's calls from an API server that isn't ready, as a load balancer would.
	// Until such a server has read the RBAC roles, it forbids the calls that they allow.
	down atomic.Bool
	// lagAtPodWrite silences the pod watches just before the next write to a pod, so the writer doesn't hear of it.
	lagAtPodWrite atomic.Bool
	// refusePodWrites keeps the controller from removing scheduling gates.
	refusePodWrites atomic.Bool
	// jobReads counts the reads of a TrainJob that pass the cache by.
	jobReads atomic.Int64

	mutex       sync.Mutex
	random      *rand.Rand
	brownUntil  time.Time
	lagUntil    map[string]time.Time
	watches     context.Context
	cancelWatch context.CancelFunc
}

const (
	// Of all calls, faultRate fail; in a brown-out, half of them.
	faultRate = 0.05
	// lag is how long a cache hears nothing, and brownOutTime how long a brown-out lasts.
	lag          = 4 * time.Second
	brownOutTime = 2 * time.Second
	// longLag leaves a spec time to act while a cache hears nothing.
	longLag = 10 * time.Second
)

func startNetwork(random *rand.Rand) *network {
	n := &network{random: random, lagUntil: map[string]time.Time{}}
	n.watches, n.cancelWatch = context.WithCancel(scenario.Ctx)
	n.kubeconfig = n.startProxy(n.carry)
	return n
}

// startProxy returns a kubeconfig for the controller, whose requests go through carry unless the API server is down.
func (n *network) startProxy(carry scenario.Carrier) string {
	return scenario.StartProxy(scenario.Cluster.ControllerKubeconfig(), func(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
		if n.down.Load() {
			return nil, io.ErrClosedPipe
		}
		return carry(upstream, request)
	})
}

func (n *network) carry(upstream http.RoundTripper, request *http.Request) (*http.Response, error) {
	writesPod := request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/pods/")
	if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/trainjobs/") {
		n.jobReads.Add(1)
	}
	if writesPod && n.refusePodWrites.Load() {
		return refusal(apierrors.NewServiceUnavailable("writes to pods are refused"))
	}
	if writesPod && n.lagAtPodWrite.Swap(false) {
		n.silence("pods", longLag)
	}
	n.mutex.Lock()
	rate, dice, manner, watches := faultRate, n.random.Float64(), n.random.IntN(3), n.watches
	if time.Now().Before(n.brownUntil) {
		rate = 0.5
	}
	n.mutex.Unlock()

	if request.URL.Query().Has("watch") {
		response, err := upstream.RoundTrip(request)
		if err == nil {
			body := response.Body
			context.AfterFunc(watches, func() { body.Close() })
			response.Body = lagging{body, func() time.Time { return n.silentUntil(path.Base(request.URL.Path)) }}
		}
		return response, err
	}
	// A controller that can't start, or never gets the lease, has nothing to show.
	if dice >= rate || !strings.Contains(request.URL.Path, "/namespaces/spec-") {
		return upstream.RoundTrip(request)
	}
	n.faults.Add(1)
	switch {
	case manner == 0 && request.Method == http.MethodPut:
		return refusal(apierrors.NewConflict(schema.GroupResource{}, "", io.EOF))
	case manner == 1:
		// The call takes effect, and its answer is lost.
		if response, err := upstream.RoundTrip(request); err == nil {
			response.Body.Close()
		}
	}
	return refusal(apierrors.NewInternalError(io.ErrUnexpectedEOF))
}

func refusal(reason *apierrors.StatusError) (*http.Response, error) {
	status := reason.Status()
	status.Kind, status.APIVersion = "Status", "v1"
	body, err := json.Marshal(status)
	return &http.Response{
		StatusCode: int(status.Code), Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}, err
}

func (n *network) brownOut() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.brownUntil = time.Now().Add(brownOutTime)
}

func (n *network) lagOneKind() {
	n.lagKind("trainjobs", "jobsets", "jobs", "pods", "pods", "nodes", "workloads")
}

// lagKind silences the watches of one of these kinds.
func (n *network) lagKind(kinds ...string) {
	n.mutex.Lock()
	kind := kinds[n.random.IntN(len(kinds))]
	n.mutex.Unlock()
	n.silence(kind, lag)
}

func (n *network) silence(kind string, duration time.Duration) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.lagUntil[kind] = time.Now().Add(duration)
}

func (n *network) silentUntil(kind string) time.Time {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	return n.lagUntil[kind]
}

func (n *network) cutWatches() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.cancelWatch()
	n.watches, n.cancelWatch = context.WithCancel(scenario.Ctx)
}

// lagging holds back what it reads until a given time.
type lagging struct {
	io.ReadCloser
	until func() time.Time
}

func (l lagging) Read(buffer []byte) (int, error) {
	count, err := l.ReadCloser.Read(buffer)
	<-time.After(time.Until(l.until()))
	return count, err
}

// readWhole moves a response's body into memory, where the end of its connection can't cut it short.
func readWhole(response *http.Response) error {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(body))
	return err
}
