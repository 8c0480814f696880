package diagnosis_test

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"

	"github.com/trainyard-dev/trainyard/internal/controller/diagnosis"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/explain"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// server holds one claim and some events, and counts requests.
type server struct {
	claim    *corev1.PersistentVolumeClaim
	events   []corev1.Event
	requests int
}

func (s *server) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	s.requests++
	s.claim.DeepCopyInto(into.(*corev1.PersistentVolumeClaim))
	return nil
}

func (s *server) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	s.requests++
	list, selector := into.(*corev1.EventList), (&client.ListOptions{}).ApplyOptions(options).FieldSelector
	for _, e := range s.events {
		if selector.Matches(fields.Set{"type": e.Type, "reason": e.Reason, "involvedObject.kind": e.InvolvedObject.Kind, "involvedObject.uid": string(e.InvolvedObject.UID)}) {
			list.Items = append(list.Items, e)
		}
	}
	return nil
}

// findingAfter asks each second about a job with one pod, which mounts the server's claim if it has one.
func (s *server) findingAfter(t *testing.T, duration time.Duration, pod observed.Pod) (why explain.Why) {
	pod.UID, pod.Role, pod.Attempt, pod.MayRun = "pod", "node", 1, true
	f := kube.Findings{Job: &api.TrainJob{}, JobSet: &jobset.JobSet{}, Observed: observed.Snapshot{Pods: []*observed.Pod{&pod}}}
	f.Job.Status.Attempt = api.AttemptStatus{Number: 1, State: api.AttemptLive}
	if s.claim != nil {
		role := jobset.ReplicatedJob{Name: "node"}
		role.Template.Spec.Template.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
		}}}
		f.JobSet.Spec.ReplicatedJobs = []jobset.ReplicatedJob{role}
	}
	diagnoser, memory := diagnosis.New(s), &diagnosis.Memory{}
	for f.Now = start; !f.Now.After(start.Add(duration)); f.Now = f.Now.Add(time.Second) {
		why, _ = diagnoser.StartProblem(t.Context(), f, memory)
	}
	return why
}

func podEvent(kind, reason, message string) corev1.Event {
	return corev1.Event{Type: kind, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(start), InvolvedObject: corev1.ObjectReference{Kind: "Pod", UID: "pod"}}
}

var starting = observed.Pod{State: observed.PodStarting, Node: "gpu-7"}

func TestVolumeThatCannotBeMountedIsNamed(t *testing.T) {
	bound := &corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}}
	timeout := podEvent("Warning", "FailedMount", "Unable to attach or mount volumes: timed out waiting for the condition")
	for message, reason := range map[string]string{
		`MountVolume.SetUp failed for volume "settings" : configmap "hparams" not found`: "FailedMount",
		`MountVolume.SetUp failed for volume "token" : secret "hub" not found`:           "FailedMount",
		`Multi-Attach error for volume "pvc-1" Volume is already used by pod(s) other`:   "FailedAttachVolume",
	} {
		for _, claim := range []*corev1.PersistentVolumeClaim{nil, bound} {
			s := &server{claim: claim, events: []corev1.Event{podEvent("Warning", reason, message), timeout}}
			if why := s.findingAfter(t, 15*time.Second, starting); why.Reason != explain.ReasonMountFailed || !strings.HasSuffix(why.Message, "on Node gpu-7: "+message) {
				t.Errorf("got %v, want %q", why, message)
			}
			s.events = append(s.events, podEvent("Normal", "Pulling", "Pulling image"))
			if why := s.findingAfter(t, 15*time.Second, starting); why.Reason != "" {
				t.Errorf("got %v for a pod that has gone on to pull its image", why)
			}
		}
	}
}

func TestHealthyStartCostsNoRequest(t *testing.T) {
	s := &server{}
	s.findingAfter(t, 9*time.Second, starting)
	s.findingAfter(t, time.Hour, observed.Pod{State: observed.PodStarting, SandboxIsUp: true})
	s.findingAfter(t, time.Hour, observed.Pod{State: observed.PodRunning})
	if s.requests > 0 {
		t.Errorf("made %d requests", s.requests)
	}
}

func TestUnboundClaimIsAProblemOnceItsProvisionerHasFailedOrHadItsTime(t *testing.T) {
	waiting := observed.Pod{State: observed.PodUnscheduled, Waiting: explain.Why{Reason: explain.ReasonAwaitingVolume}}
	failed := corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Type: "Warning", Message: "no space", InvolvedObject: corev1.ObjectReference{UID: "claim"}}
	for name, c := range map[string]struct {
		class  *string
		events []corev1.Event
		after  time.Duration
		want   string
	}{
		"its provisioner is at work": {new("fast"), nil, time.Minute, ""},
		"its provisioner is silent":  {new("fast"), nil, 3 * time.Minute, `storage class "fast" has provided no volume`},
		"its provisioner has failed": {new("fast"), []corev1.Event{failed}, 3 * time.Second, "is not bound: no space"},
		"it has no class":            {nil, nil, 3 * time.Second, "it has no storage class"},
	} {
		s := &server{events: c.events, claim: &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{UID: "claim", CreationTimestamp: metav1.NewTime(start)}, Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: c.class},
		}}
		if why := s.findingAfter(t, c.after, waiting); !strings.Contains(why.Message, c.want) || (why.Reason == "") != (c.want == "") {
			t.Errorf("%s: got %v, want %q", name, why, c.want)
		}
	}
}
