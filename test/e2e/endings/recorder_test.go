//go:build e2e

package endings_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/test/recording"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

var record = flag.Bool("record-endings", false, "rewrite pkg/lifecycle/testdata/kubelet")

// recorder keeps every change of two pods, and of the victim's node.
type recorder struct {
	mutex   sync.Mutex
	updates []recording.Update
	latest  map[types.UID]recording.Update
}

func startRecording(name string, victim, peer *corev1.Pod) *recorder {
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
	if *record {
		DeferCleanup(r.save, filepath.Join(scenario.Cluster.Root, "pkg", "lifecycle", "testdata", "kubelet", name+".jsonl"))
	}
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

// victimHasEnded reports whether the kubelet has had its last word on the victim.
func (r *recorder) victimHasEnded() bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.ContainsFunc(r.updates, func(u recording.Update) bool {
		return u.Victim && (u.Gone || u.Status.Phase == corev1.PodFailed || u.Status.Phase == corev1.PodSucceeded)
	})
}

func (r *recorder) save(path string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var lines bytes.Buffer
	for _, update := range r.updates {
		Expect(json.NewEncoder(&lines).Encode(update)).To(Succeed())
	}
	Expect(os.WriteFile(path, lines.Bytes(), 0o644)).To(Succeed())
}
