package queue

import (
	"testing"

	"github.com/trainyard-dev/trainyard/pkg/plugins"
	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func TestInitializerBorrowsFromTheRoleWhosePlacementItHas(t *testing.T) {
	const roomy = "{requests: {cpu: 8, memory: 32Gi}}"
	job, runtime, _, err := in.Parse(in.Compose("paddle-parameter-server", in.Role("pserver", "resources: "+roomy),
		in.Trainer("nodeSelector: {accelerator: a100}, resourcesPerNode: "+roomy), in.Job("initializer: {dataset: {storageUri: 's3://data/set'}}")))
	if err != nil {
		t.Fatal(err)
	}
	p := plugins.Default(plugins.Options{}).Plan(job, runtime)
	if got := host(p, p.Role("dataset-initializer")); got != p.Trainer {
		t.Errorf("got %+v, want the trainer role", got)
	}
}
