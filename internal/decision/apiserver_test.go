package decision_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// apiServer takes the requests of the controller's actions. It only queues the writes, so that the controller can die
// between any two. A write to an object that is gone, or whose name another has taken, is dropped.
type apiServer struct {
	// Client is nil: the actions use no other methods than those below.
	client.Client
	world *world

	mutex  sync.Mutex
	writes []write
}

type write struct {
	// batch numbers the runs of one kind of request, which the controller sends in parallel.
	batch      int
	kind, name string
	apply      func()
}

func (s *apiServer) inRepeatableOrder() (writes []func()) {
	slices.SortStableFunc(s.writes, func(a, b write) int { return cmp.Or(a.batch-b.batch, strings.Compare(a.name, b.name)) })
	for _, queued := range s.writes {
		writes = append(writes, queued.apply)
	}
	return writes
}

// queue has apply called on the world's object of the same UID.
func (s *apiServer) queue(verb string, object client.Object, apply func(stored any)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.find(object) == nil {
		return nil
	}
	next := write{kind: fmt.Sprintf("%s %T", verb, object), name: object.GetName(), apply: func() {
		if stored := s.find(object); stored != nil {
			apply(stored)
		}
	}}
	if last := len(s.writes) - 1; last >= 0 {
		next.batch = s.writes[last].batch
		if s.writes[last].kind != next.kind {
			next.batch++
		}
	}
	s.writes = append(s.writes, next)
	return nil
}

func (s *apiServer) find(object client.Object) any {
	w, uid := s.world, object.GetUID()
	if _, isTrainJob := object.(*api.TrainJob); isTrainJob {
		return w.job
	}
	if i := slices.IndexFunc(w.pods, func(pod *corev1.Pod) bool { return pod.UID == uid }); i >= 0 {
		return w.pods[i]
	}
	if i := slices.IndexFunc(w.jobs, func(job *batchJob) bool { return job.UID == uid }); i >= 0 {
		return w.jobs[i]
	}
	if w.set != nil && w.set.UID == uid {
		return w.set
	}
	return nil
}

func (s *apiServer) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	i := slices.IndexFunc(s.world.pods, func(pod *corev1.Pod) bool { return pod.Name == key.Name })
	if i < 0 {
		return apierrors.NewNotFound(corev1.Resource("pods"), key.Name)
	}
	s.world.pods[i].DeepCopyInto(object.(*corev1.Pod))
	return nil
}

func (s *apiServer) Delete(_ context.Context, object client.Object, given ...client.DeleteOption) error {
	w, options := s.world, (&client.DeleteOptions{}).ApplyOptions(given)
	return s.queue("delete", object, func(stored any) {
		switch stored := stored.(type) {
		case *api.TrainJob:
			w.deleted = true
		case *jobset.JobSet:
			w.deleteJobSet()
		case *batchJob:
			if *options.PropagationPolicy == metav1.DeletePropagationForeground {
				w.retire(stored)
			} else {
				w.removeJob(stored)
			}
		case *corev1.Pod:
			w.deletePod(stored, ptr.Deref(options.GracePeriodSeconds, 30))
		}
	})
}

func (s *apiServer) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	w, data := s.world, must(patch.Data(object))
	return s.queue("patch", object, func(stored any) {
		switch stored := stored.(type) {
		case *jobset.JobSet:
			patched := decode[jobset.JobSet](must(must(jsonpatch.DecodePatch(data)).Apply(must(json.Marshal(stored)))))
			if !equality.Semantic.DeepEqual(patched.Spec, stored.Spec) {
				stored.Spec = patched.Spec
				w.version++
			}
		case *batchJob:
			stored.stuck = stored.stuck && w.now.Before(stored.expectationExpires)
			w.reminded++
			w.version++
		case *corev1.Pod:
			patched := decode[corev1.Pod](must(strategicpatch.StrategicMergePatch(must(json.Marshal(stored)), data, stored)))
			if !equality.Semantic.DeepEqual(patched, stored) {
				stored.Annotations, stored.Finalizers, stored.Spec = patched.Annotations, patched.Finalizers, patched.Spec
				w.changed(stored)
			}
		}
	})
}

func decode[T any](text []byte) *T {
	object := new(T)
	must(object, json.Unmarshal(text, object))
	return object
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
