package guards_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/controller/guards"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

func TestKubeflowsJobOfTheSameNameIsNoEarlierJob(t *testing.T) {
	job := &api.TrainJob{ObjectMeta: metav1.ObjectMeta{Name: "j", UID: "new"}}
	for apiVersion, want := range map[string]bool{"trainyard.dev/v1alpha1": true, "trainer.kubeflow.org/v1alpha1": false} {
		set := &metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: apiVersion, Kind: "TrainJob", Name: "j", UID: "old"}}}
		if got := guards.BelongsToEarlierJob(set, job); got != want {
			t.Errorf("with an owner in %s: %t", apiVersion, got)
		}
	}
}
