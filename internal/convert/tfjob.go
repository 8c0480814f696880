package convert

import (
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

type tfJobSpec struct {
	ReplicaSpecs        replicaSpecs      `json:"tfReplicaSpecs"`
	RunPolicy           operatorRunPolicy `json:"runPolicy"`
	SuccessPolicy       string            `json:"successPolicy"`
	EnableDynamicWorker bool              `json:"enableDynamicWorker"`
}

func tfJob(c *conversion) {
	d, old := begin[tfJobSpec](c)
	kind := operatorKind{field: "tfReplicaSpecs", container: "tensorflow", roles: []string{"Chief", "Master", "PS", "Worker", "Evaluator"}, defaultRestart: "Never"}
	if d == nil || !d.readOperatorJob(kind, old.ReplicaSpecs, old.RunPolicy) {
		return
	}
	if master := d.role("master"); master != nil {
		if d.role("chief") != nil {
			d.faults.Add(master.path, "a TFJob has a Chief or a Master; keep one")
			return
		}
		master.Name = "chief"
		d.warn(master.path, "is the task chief in TF_CONFIG, since TensorFlow 2 has no master")
	}
	trainer := d.firstOf("worker", "chief")
	if trainer == nil {
		d.faults.Add(specPath.Child(kind.field), "needs a Worker or a Chief with pods")
		return
	}

	// A job of one pod had no TF_CONFIG.
	if d.pods() > 1 {
		d.useFramework("tensorflow", api.MLPolicy{TensorFlow: &api.TensorFlow{}})
		const port = 2222
		for _, r := range d.roles {
			if r.port("tfjob-port", port) != port {
				d.warn(r.path.Child("template", "spec", "containers").Key(r.main().Name).Child("ports"), "TF_CONFIG names port %d, not tfjob-port", port)
			}
		}
	}
	allWorkers := choose(c, specPath.Child("successPolicy"), old.SuccessPolicy, "", "AllWorkers") != ""
	switch chief := d.firstOf("chief"); {
	case chief != nil:
		d.decides(chief, api.EndingAll)
		d.drop(specPath, "the chief decides, as it did", map[string]bool{"successPolicy": allWorkers})
	case allWorkers:
		d.decides(trainer, api.EndingAll)
	default:
		d.decides(trainer, api.EndingRank0)
	}
	d.drop(specPath, "TF_CONFIG lists every worker; runPolicy.elastic resizes the job by restarting it", map[string]bool{
		"enableDynamicWorker": old.EnableDynamicWorker,
	})
	d.finish(trainer)
}
