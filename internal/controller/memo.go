package controller

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/internal/explain"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// memo is what one pass tells the next about a job. It bridges the lag of the caches and saves
// requests; losing it in a crash costs nothing else.
type memo struct {
	uid types.UID
	// supersededVersion is the job's resourceVersion from before the last status write, made at lastWrite.
	supersededVersion string
	lastWrite         time.Time
	// progressDue is set while progress waits to be written.
	progressDue time.Time
	// created is the attempt whose JobSet was created and has not reached the cache.
	created int32
	// servicesKeptFrom is the first attempt whose Service may still exist.
	servicesKeptFrom int32
	// refusal is why the JobSet or the Workload could not be created.
	refusal   explain.Why
	penalty   penalty
	diagnosis diagnosis
	// companions is how many objects of each watched kind the attempt should have.
	companions map[schema.GroupVersionKind]int
	// evictions has an entry for each pod whose success has been checked: the kubelet's message, or nothing.
	evictions map[types.UID]string
	// claimsRecorded is set once the claims of a job that has ended say how it ended.
	claimsRecorded bool
	// done holds the actions on pods that succeeded and that the cache doesn't show yet.
	done sets.Set[podAction]
}

type memos struct {
	mutex sync.Mutex
	byJob map[types.NamespacedName]*memo
}

// of returns a job's memo. Only one worker has a job at a time, so the memo itself needs no lock.
func (m *memos) of(job *api.TrainJob) *memo {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	key := types.NamespacedName{Namespace: job.Namespace, Name: job.Name}
	if known := m.byJob[key]; known != nil && known.uid == job.UID {
		return known
	}
	fresh := &memo{uid: job.UID}
	// What the last controller found stands until this one knows better, so that a restart writes nothing.
	if job.Status.Reason == explain.ReasonRefused || job.Status.Reason == reasonWorkloadRefused {
		fresh.refusal = explain.Why{Reason: job.Status.Reason, Message: job.Status.Message}
	}
	m.byJob[key] = fresh
	return fresh
}

func (m *memos) forget(key types.NamespacedName) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.byJob, key)
}
