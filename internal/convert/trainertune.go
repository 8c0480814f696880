package convert

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// bareTorchtune is the command that Trainer completed with a recipe, a config, and some of the runtime's own arguments.
var bareTorchtune = []string{"tune", "run"}

func (j *jobConversion) completeTorchtune() {
	trainer, torch := j.trainerSpec(), j.runtime.policy().Torch
	if torch == nil || j.runtime.policy().MPI != nil || !slices.Equal(trainer.Command, bareTorchtune) {
		return
	}
	// The runtime torchtune-llama3.2-1b stands for torchtune's configs llama3_2/1B_*.
	parts := strings.Split(j.runtimeName, "-")
	if len(parts) != 3 {
		j.faults.Add(trainerPath.Child("command"), "Trainer took torchtune's config from a runtime named like torchtune-llama3.2-1b, and this one is %q; "+
			"add the recipe and its --config to the command", j.runtimeName)
		return
	}
	model := strings.ReplaceAll(parts[1], ".", "_") + "/" + strings.ToUpper(parts[2])

	nodes, processes := j.nodes(), j.oldTorchCount(ptr.Deref(torch.NumProcPerNode, intstr.FromString("auto")))
	gpus, _ := oldGPUs(j.countedResources())
	command := slices.Clone(bareTorchtune)
	if nodes > 1 || processes > 1 || processes == eachGPU && gpus > 1 {
		command = append(command, "--rdzv_endpoint=$(PET_MASTER_ADDR):$(PET_MASTER_PORT)")
	}
	recipe, config := "full_finetune", model+"_"+torchtuneMethod(trainer.Args)
	if !strings.HasSuffix(config, "_full") {
		recipe = "lora_finetune"
	}
	switch {
	case nodes > 1:
		command = append(command, "full_finetune_distributed", "--config", model+"_full_multinode")
	case processes == 1 || gpus == 1:
		command = append(command, recipe+"_single_device", "--config", config+"_single_device")
	default:
		command = append(command, recipe+"_distributed", "--config", config)
	}
	main, _ := j.runtime.trainers()[0].main()
	for _, word := range main.Command {
		key, _, _ := strings.Cut(word, "=")
		if slices.Contains([]string{"output_dir", "tokenizer.path", "tokenizer.merges_file", "checkpointer.checkpoint_dir"}, key) {
			command = append(command, word)
		}
	}
	trainer.Command = command
}

// torchtuneMethod tells full, lora and qlora apart by a job's overrides of the config.
func torchtuneMethod(args []string) string {
	isOn := func(key string) bool {
		return slices.ContainsFunc(args, func(arg string) bool {
			name, value, _ := strings.Cut(arg, "=")
			return strings.Contains(name, key) && strings.EqualFold(strings.TrimSpace(value), "true")
		})
	}
	switch {
	case isOn("model.quantize_base") && !isOn("model.use_dora"):
		return "qlora"
	case slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "model.lora_attn_modules") }):
		return "lora"
	}
	return "full"
}
