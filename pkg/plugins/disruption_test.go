package plugins_test

import (
	"testing"

	"github.com/samber/lo"

	in "github.com/trainyard-dev/trainyard/test/inputs"
)

func TestAutoscalersAreAskedToSpareThePodsThatAJobNeeds(t *testing.T) {
	const safeToEvict, doNotDisrupt = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
	const elastic = "elastic: {policy: Auto, minNodes: 2, maxNodes: 4}"
	kept := map[string]string{safeToEvict: "false", doNotDisrupt: "true"}
	own := in.Patch("spec: {replicatedJobs: [{name: node, template: {spec: {template: {metadata: {annotations: {" + doNotDisrupt + ": 4h}}}}}}]}")
	for name, test := range map[string]struct {
		changes []string
		pods    map[string]string
		spare   map[string]*string
	}{
		"a job and its download": {[]string{in.Job("initializer: {dataset: {storageUri: 'hf://a/b'}}")}, kept, nil},
		"an elastic job":         {[]string{in.RunPolicy(elastic)}, kept, map[string]*string{safeToEvict: new("true"), doNotDisrupt: nil}},
		"an elastic job that would not replace an evicted pod": {[]string{in.RunPolicy(elastic + ", restart: {policy: Never}")}, kept, nil},
		"a value of the user's own holds for every pod": {
			[]string{in.RunPolicy(elastic), own}, map[string]string{safeToEvict: "false", doNotDisrupt: "4h"}, map[string]*string{safeToEvict: new("true")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			job, runtime, _ := parse(t, in.Compose(torch, test.changes...))
			p := chain.Plan(job, runtime)
			objects, faults := build(p, nil)
			if len(faults) > 0 {
				t.Fatal(faults)
			}
			for _, role := range objects.JobSet.Spec.ReplicatedJobs {
				got := lo.PickByKeys(role.Template.Spec.Template.Annotations, []string{safeToEvict, doNotDisrupt})
				expect(t, "the annotations of role "+role.Name, got, test.pods)
			}
			expect(t, "those of a spare pod", p.Sized.SpareAnnotations, test.spare)
		})
	}
}
