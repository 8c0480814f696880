package actions

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	"github.com/trainyard-dev/trainyard/internal/decision"
	"github.com/trainyard-dev/trainyard/internal/observed"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

var errRefused = errors.New("refused")

// podServer records the names of the pods that are patched and deleted. It refuses to patch one of them.
type podServer struct {
	client.Client
	refused string

	mutex            sync.Mutex
	patched, deleted []string
}

func (s *podServer) Patch(_ context.Context, pod client.Object, _ client.Patch, _ ...client.PatchOption) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if pod.GetName() == s.refused {
		return errRefused
	}
	s.patched = append(s.patched, pod.GetName())
	return nil
}

func (s *podServer) Delete(_ context.Context, pod client.Object, _ ...client.DeleteOption) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.deleted = append(s.deleted, pod.GetName())
	return nil
}

func (s *podServer) executor() Executor {
	return Executor{Writer: kube.NewWriter(s), Job: &api.TrainJob{}}
}

// numberedPods returns an action for each of the pods "0", "1" and so on.
func numberedPods(count int) (actions []decision.PodAction) {
	for i := range count {
		actions = append(actions, decision.PodAction{Pod: &observed.Pod{Name: strconv.Itoa(i), UID: types.UID(strconv.Itoa(i))}})
	}
	return actions
}

func TestAPodIsNotDeletedWhileTheRemovalOfItsFinalizerFails(t *testing.T) {
	g, server, expectations := NewWithT(t), &podServer{refused: "0"}, &Expectations{}
	pods := numberedPods(3)
	actions := decision.Actions{RemovePodFinalizers: pods[:2], DeletePods: pods}
	g.Expect(server.executor().Apply(t.Context(), actions, expectations)).To(MatchError(errRefused))
	g.Expect(server.deleted).To(ConsistOf("1", "2"))

	server.refused = ""
	g.Expect(server.executor().Apply(t.Context(), actions, expectations)).To(Succeed())
	g.Expect(server.patched).To(ConsistOf("0", "1"))
	g.Expect(server.deleted).To(ConsistOf("0", "1", "2"))
}

func TestAPodIsForceDeletedEvenIfTheRemovalOfItsFinalizerFails(t *testing.T) {
	g, server, pods := NewWithT(t), &podServer{refused: "0"}, numberedPods(1)
	actions := decision.Actions{RemovePodFinalizers: pods, ForceDeletePods: pods}
	g.Expect(server.executor().Apply(t.Context(), actions, &Expectations{})).To(MatchError(errRefused))
	g.Expect(server.deleted).To(ConsistOf("0"))
}

func TestAPodIsNotDeletedBeforeTheBatchThatRemovesItsFinalizer(t *testing.T) {
	g, server, expectations := NewWithT(t), &podServer{}, &Expectations{}
	pods := numberedPods(podBatch + 1)
	actions := decision.Actions{RemovePodFinalizers: pods, DeletePods: pods[podBatch:]}
	g.Expect(server.executor().Apply(t.Context(), actions, expectations)).To(Succeed())
	g.Expect(server.deleted).To(BeEmpty())

	g.Expect(server.executor().Apply(t.Context(), actions, expectations)).To(Succeed())
	g.Expect(server.deleted).To(ConsistOf(strconv.Itoa(podBatch)))
}
