package plan

import "strings"

// WarnOfCPUImage is for a framework whose makers publish CPU and GPU builds in one repository, such as
// tensorflow/tensorflow, and put "gpu" in the tags of the latter. The CPU builds train on the CPU without an error.
//
// It only warns, because the job may install CUDA's libraries as it starts.
func (p *Plan) WarnOfCPUImage(repository, remedy string) {
	for _, role := range p.TrainingRoles() {
		image := role.Main().Image
		name, _, pinned := strings.Cut("/"+image, "@")
		_, tag, found := strings.Cut(name+":", "/"+repository+":")
		// A digest alone doesn't tell which build it is.
		if found && role.Devices().GPUs > 0 && !strings.Contains(tag, "gpu") && (tag != "" || !pinned) {
			p.Warn(JobPath("trainer", "image"), "role %q asks for GPUs, but its image %q has no CUDA, so it would train on the CPU; %s", role.Name, image, remedy)
		}
	}
}
