//go:build e2e

package endings_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/test/recording"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var record = flag.Bool("record-endings", false, "rewrite internal/decision/testdata/kubelet")

// recorder keeps every change of two pods, and of the victim's node.
type recorder struct {
	mutex   sync.Mutex
	updates []recording.Update
	latest  map[types.UID]recording.Update
}

func startRecording(victim, peer *corev1.Pod) *recorder {
	r := &recorder{latest: map[types.UID]recording.Update{}}
	r.add(victim.UID, recording.OfPod(victim, true, false))
	r.add(peer.UID, recording.OfPod(peer, false, false))
	scenario.Namespace(victim.Namespace).Watch(&corev1.PodList{}, func(object client.Object, deleted bool) error {
		if uid := object.GetUID(); uid == victim.UID || uid == peer.UID {
			r.add(uid, recording.OfPod(object.(*corev1.Pod), uid == victim.UID, deleted))
		}
		return nil
	})
	scenario.Namespace("").Watch(&corev1.NodeList{}, func(object client.Object, _ bool) error {
		for _, c := range object.(*corev1.Node).Status.Conditions {
			if c.Type == corev1.NodeReady && object.GetName() == victim.Spec.NodeName {
				ready := corev1.NodeCondition{Type: c.Type, Status: c.Status, Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}
				r.add(object.GetUID(), recording.Update{NodeReady: &ready})
			}
		}
		return nil
	})
	return r
}

func (r *recorder) add(uid types.UID, update recording.Update) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if reflect.DeepEqual(update, r.latest[uid]) {
		return
	}
	r.latest[uid] = update
	update.Seen = time.Now().UTC().Truncate(time.Millisecond)
	r.updates = append(r.updates, update)
}

// podsHaveEnded reports whether both pods have their final status, or are gone.
func (r *recorder) podsHaveEnded() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, update := range r.latest {
		if status := update.Status; status != nil && !update.Gone && status.Phase != corev1.PodFailed && status.Phase != corev1.PodSucceeded {
			return false
		}
	}
	return true
}

func (r *recorder) save(name string) {
	if !*record {
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var lines bytes.Buffer
	for _, update := range r.updates {
		Expect(json.NewEncoder(&lines).Encode(update)).To(Succeed())
	}
	path := filepath.Join(scenario.Cluster.Root, "internal", "decision", "testdata", "kubelet", name+".jsonl")
	Expect(os.WriteFile(path, lines.Bytes(), 0o644)).To(Succeed())
}
