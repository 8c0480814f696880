package convert

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/dnswait"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// The operators mounted a ConfigMap at /etc/mpi. Here an init container writes the same files, from the plugin's hostfile, to a
// volume of the same name, which users' own init containers mount too. So they follow the job's numNodes and numProcPerNode.
const (
	mpiFilesVolume  = "mpi-job-config"
	mpiFolder       = "/etc/mpi"
	hostfilePath    = mpiFolder + "/hostfile"
	pluginsFolder   = "/run/mpi-hostfile"
	pluginsHostfile = pluginsFolder + "/hostfile"
)

// hostFormat has the text of a host's line in each file. The shell fills in $host and $slots.
type hostFormat struct{ hostfile, discovery string }

// useOldName gives a worker's $host the name that its pod had.
const useOldName = `  pod=${host%%.*}
  [ "${pod%-*}" != "$TRAININGJOB_NAME-node-0" ] || host=$TRAININGJOB_NAME-worker-${pod##*-}
`

// awaitHosts stands in for the plugin's wait, which has no limit. Here a launcher may outlive a worker, whose name then leaves DNS.
const awaitHosts = `command -v getent >/dev/null || exit 0
[ "$TRAININGJOB_REPLICA_RESTARTCOUNT" = 0 ] && patience=600 || patience=30
while read -r host _; do
  until ` + dnswait.HostResolves + `; do
    [ "$((patience -= 1))" -gt 0 ] || exit 0
    sleep 1
  done
done <` + pluginsHostfile + "\n"

// addHostFiles gives the launcher a hostfile, discover_hosts.sh, and these other scripts.
func (m *mpiDraft) addHostFiles(format hostFormat, scripts map[string]string) {
	var source string
	switch {
	case m.worker == nil:
		source = lo.Ternary(m.launcherRunsRanks, fmt.Sprint("echo localhost slots=", m.slots), "true")
	case m.launcherRunsRanks:
		// The launcher has rank 0, and the plugin lists it last.
		source = `{ sed -n '$p' ` + pluginsHostfile + `; sed '$d' ` + pluginsHostfile + `; }`
	default:
		source = "cat " + pluginsHostfile
	}
	writer := m.addFileWriter(m.launcher, lo.Assign(scripts, map[string]string{"discover_hosts.sh": "#!/bin/sh"}))
	script := &writer.Command[len(writer.Command)-1]
	*script += source + ` | while read -r host slots; do
  slots=${slots#*=}
` + lo.Ternary(m.worker != nil && m.worker.old.stillServes, useOldName, "") + `  echo "` + format.hostfile + `"
  echo "echo ` + format.discovery + `" >>discover_hosts.sh
done >hostfile
`
	if m.worker != nil {
		// By this name the plugin knows that the pod has a wait of its own.
		writer.Name = dnswait.ContainerName
		*script += awaitHosts
		writer.VolumeMounts = append(writer.VolumeMounts, corev1.VolumeMount{Name: "mpi-hostfile", MountPath: pluginsFolder})
	}
}

// writeScripts takes pairs of a name and a text.
const writeScripts = `trap 'exit 143' TERM
umask 022
cd ` + mpiFolder + `
while [ $# -gt 0 ]; do printf '%s\n' "$2" >"$1"; chmod 755 "$1"; shift 2; done
`

// addFileWriter gives a role the folder /etc/mpi, and returns a new first init container that writes scripts to it.
func (m *mpiDraft) addFileWriter(r *role, scripts map[string]string) *corev1.Container {
	writer := framework.InitContainerFor(r.main(), "write-mpi-files", "sh", "-ec", writeScripts)
	writer.Args = []string{writer.Name}
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		writer.Args = append(writer.Args, name, scripts[name])
	}
	writer.VolumeMounts = []corev1.VolumeMount{{Name: mpiFilesVolume, MountPath: mpiFolder}}
	m.mount(r, mpiFolder, corev1.Volume{Name: mpiFilesVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	r.pod.Spec.InitContainers = slices.Insert(r.pod.Spec.InitContainers, 0, writer)
	return &r.pod.Spec.InitContainers[0]
}

// mount adds one of the operator's volumes to a role's main container.
func (m *mpiDraft) mount(r *role, folder string, volume corev1.Volume) {
	m.addVolume(r, volume)
	main := r.main()
	if own := plan.MountOf(main, folder); own.Name != "" && path.Clean(own.MountPath) == path.Clean(folder) {
		m.faults.Add(r.containerPath(main).Child("volumeMounts").Key(own.Name), "the operator mounts a volume at %s; remove or move this one", folder)
	}
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: folder})
}

func (m *mpiDraft) addVolume(r *role, volume corev1.Volume) {
	pod := &r.pod.Spec
	if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
		m.faults.Add(r.path.Child("template", "spec", "volumes").Key(volume.Name), "the operator adds a volume of this name; remove or rename this one")
	}
	pod.Volumes = append(pod.Volumes, volume)
}

// renameConfigMap is for volumes that name the operator's ConfigMap themselves, as a worker did to get the hostfile.
// The plugin's has only that file, and only in Open MPI's format, with a launcher that runs ranks last.
func (m *mpiDraft) renameConfigMap(sameFormat bool) {
	for _, r := range m.roles {
		for _, volume := range r.pod.Spec.Volumes {
			source := volume.ConfigMap
			if source == nil || source.Name != m.job.Name+"-config" {
				continue
			}
			path := r.path.Child("template", "spec", "volumes").Key(volume.Name).Child("configMap")
			onlyHostfile := !slices.ContainsFunc(source.Items, func(item corev1.KeyToPath) bool { return item.Key != "hostfile" })
			if source.Name = m.job.Name + "-mpi-hostfile"; m.worker != nil && sameFormat && onlyHostfile && !m.launcherRunsRanks {
				m.warn(path, "the operator's ConfigMap is replaced by %s, which has only the hostfile", source.Name)
			} else {
				m.faults.Add(path, "names the operator's ConfigMap, which there won't be; remove the volume, and in the launcher mount the volume %s instead", mpiFilesVolume)
			}
		}
		for _, container := range plan.Containers(&r.pod.Spec) {
			if name := m.job.Name + "-config"; configMapsOf(&r.pod.Spec, container).Has(name) {
				m.faults.Add(r.containerPath(container), "uses the operator's ConfigMap %s, which there won't be; in the launcher read %s instead", name, hostfilePath)
			}
		}
	}
}
