package guards

import (
	"context"
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// storedVersion answers each read with that resourceVersion.
type storedVersion struct {
	client.Reader
	version string
}

func (s *storedVersion) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	object.SetResourceVersion(s.version)
	return nil
}

func TestAConfirmationHoldsBrieflyAndForOneVersion(t *testing.T) {
	version := func(v string) *api.TrainJob { return &api.TrainJob{ObjectMeta: metav1.ObjectMeta{ResourceVersion: v}} }
	for name, test := range map[string]struct {
		cached         string
		later          time.Duration
		writeHasFailed bool
		want           error
	}{
		"at once":              {cached: "1"},
		"later":                {cached: "1", later: confirmationLifetime, want: kube.ErrStale},
		"another version":      {cached: "2", want: kube.ErrStale},
		"after a failed write": {cached: "1", writeHasFailed: true, want: kube.ErrStale},
	} {
		stored, memory, now := &storedVersion{version: "1"}, &Memory{}, time.Now()
		c := &kube.Cluster{APIReader: stored}
		if err := memory.ConfirmJobOnce(t.Context(), c, version("1"), now); err != nil {
			t.Fatal(err)
		}
		if stored.version = "3"; test.writeHasFailed {
			memory.ForgetConfirmation()
		}
		// A refusal must not count as a confirmation, so it is asked twice.
		for range 2 {
			if err := memory.ConfirmJobOnce(t.Context(), c, version(test.cached), now.Add(test.later)); !errors.Is(err, test.want) {
				t.Errorf("%s: got %v, want %v", name, err, test.want)
			}
		}
	}
}
