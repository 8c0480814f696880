package queue

import (
	"cmp"
	"fmt"
	"testing"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"
)

// gpus returns the field resourceGroups, with these fields for the GPUs of one flavor.
func gpus(flavor, fields string) string {
	return fmt.Sprintf("resourceGroups: [{flavors: [{name: %s, resources: [{name: gpu, %s}]}]}]", flavor, fields)
}

func TestMissingSetting(t *testing.T) {
	const (
		reclaim, borrow = "reclaimWithinCohort", "borrowWithinCohort.policy"
		reclaims        = ", preemption: {reclaimWithinCohort: LowerPriority}"
	)
	four, none := gpus("a", "nominalQuota: 4"), gpus("a", "nominalQuota: 0")
	// The borrower is in the cohort left. Both left and right are under root, unless a case says otherwise.
	for name, c := range map[string]struct{ borrower, other, status, left, right, root, want string }{
		"a lender with the default policy":        {other: "cohortName: left, " + four, want: reclaim},
		"a lender that reclaims":                  {other: "cohortName: left, " + four + reclaims},
		"a lender that reclaims from any":         {other: "cohortName: left, preemption: {reclaimWithinCohort: Any}, " + four},
		"a queue in no cohort":                    {other: four},
		"a queue in another tree":                 {other: "cohortName: elsewhere, " + four},
		"a queue with quota of another flavor":    {other: "cohortName: left, " + gpus("b", "nominalQuota: 4")},
		"a queue with nothing to lend":            {other: "cohortName: left, " + none},
		"a lending limit of 0":                    {other: "cohortName: left, " + gpus("a", "nominalQuota: 4, lendingLimit: 0")},
		"a lending limit above 0":                 {other: "cohortName: left, " + gpus("a", "nominalQuota: 4, lendingLimit: 1"), want: reclaim},
		"a borrowing limit of 0":                  {borrower: gpus("a", "nominalQuota: 4, borrowingLimit: 0"), other: "cohortName: left, " + four},
		"a lender in another branch":              {other: "cohortName: right, " + four, want: reclaim},
		"a branch that lends nothing":             {other: "cohortName: right, " + four, right: gpus("a", "lendingLimit: 0")},
		"a branch that borrows nothing":           {other: "cohortName: right, " + four, left: gpus("a", "borrowingLimit: 0")},
		"a lender inside such a branch":           {other: "cohortName: left, " + four, left: gpus("a", "borrowingLimit: 0"), want: reclaim},
		"quota of the other's branch":             {other: "cohortName: right, " + none, right: four, want: reclaim},
		"quota of a branch that reclaims":         {other: "cohortName: right, " + none + reclaims, right: four},
		"shared quota":                            {other: "cohortName: right, " + none + reclaims, root: four, want: borrow},
		"shared quota under fair sharing":         {other: "cohortName: right, " + none + reclaims, status: "fairSharing: {weightedShare: 0}", root: four},
		"fair sharing with the default policy":    {other: "cohortName: right, " + none, status: "fairSharing: {weightedShare: 0}", root: four, want: reclaim},
		"shared quota that the other may not use": {other: "cohortName: right, " + gpus("a", "borrowingLimit: 0"), root: four},
		"cohorts that form a cycle":               {other: "cohortName: right, " + four, root: "parentName: left", want: reclaim},
	} {
		t.Run(name, func(t *testing.T) {
			var all Cohorts
			text := fmt.Sprintf(`
ClusterQueues: [{spec: {cohortName: left, %s}}, {spec: {%s}, status: {%s}}]
Cohorts:
- {metadata: {name: left}, spec: {parentName: root, %s}}
- {metadata: {name: right}, spec: {parentName: root, %s}}
- {metadata: {name: root}, spec: {%s}}`, cmp.Or(c.borrower, four), c.other, c.status, c.left, c.right, c.root)
			if err := yaml.UnmarshalStrict([]byte(text), &all); err != nil {
				t.Fatal(err)
			}
			key, other := flavorResource{"a", "gpu"}, &all.ClusterQueues[1]
			if got := missingSetting(other, all.pathToRoot(other, key), all.pathToRoot(&all.ClusterQueues[0], key)); got != c.want {
				t.Errorf("the missing setting is %q, want %q", got, c.want)
			}
		})
	}
}

func TestUsageLeavesOutReclaimablePods(t *testing.T) {
	var workload kueue.Workload
	err := yaml.UnmarshalStrict([]byte(`status:
  reclaimablePods: [{name: node, count: 1}]
  admission:
    podSetAssignments:
    - {name: node, count: 4, flavors: {gpu: a}, resourceUsage: {gpu: 32}}
    - {name: server, count: 1, flavors: {gpu: a}, resourceUsage: {gpu: 1}}`), &workload)
	if err != nil {
		t.Fatal(err)
	}
	if got := quotaUsedBy(&workload)[flavorResource{"a", "gpu"}]; got != 25 {
		t.Errorf("it holds %v GPUs, want 25", got)
	}
}
