package convert

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/plan"
)

type mpiJobV2Spec struct {
	mpiJobSpec             `json:",inline"`
	RunLauncherAsWorker    bool   `json:"runLauncherAsWorker"`
	SSHAuthMountPath       string `json:"sshAuthMountPath"`
	LauncherCreationPolicy string `json:"launcherCreationPolicy"`
	MPIImplementation      string `json:"mpiImplementation"`
}

const rootsSSHFolder = "/root/.ssh"

// mpiJobV2 converts the MPI Operator's v2beta1, whose launcher reaches the workers through the image's own ssh and sshd.
func mpiJobV2(c *conversion) {
	d, old := begin[mpiJobV2Spec](c)
	if d == nil {
		return
	}
	implementation := choose(c, specPath.Child("mpiImplementation"), old.MPIImplementation, "OpenMPI", "Intel", "MPICH")
	atStartup := choose(c, specPath.Child("launcherCreationPolicy"), old.LauncherCreationPolicy, "AtStartup", "WaitForWorkersReady") == "AtStartup"
	keyFolder := cmp.Or(old.SSHAuthMountPath, rootsSSHFolder)
	if !path.IsAbs(keyFolder) {
		d.faults.Add(specPath.Child("sshAuthMountPath"), "%q is not an absolute path; name the .ssh folder of the image's user", keyFolder)
	}
	m := d.readMPIRoles(old.mpiJobSpec, "")
	if m == nil {
		return
	}
	m.launcherRunsRanks = old.RunLauncherAsWorker
	workersRestart := false
	for _, r := range m.roles {
		m.identify(r)
		policy := choose(c, r.path.Child("restartPolicy"), old.restartPolicy(r), "Never", "OnFailure")
		workersRestart = workersRestart || r == m.worker && policy == "OnFailure"
	}
	m.retryLauncher(old.RunPolicy.BackoffLimit, workersRestart)
	m.readMPIRunPolicy(old.RunPolicy)
	// Both times were those of the launcher's Job. The MPIJob outlived that, and its clock started when that was created.
	spec := &m.job.Spec
	m.runtime.Spec.Template.Spec.TTLSecondsAfterFinished, spec.RunPolicy.TTLSecondsAfterFinished = spec.RunPolicy.TTLSecondsAfterFinished, nil
	if !atStartup {
		spec.RunPolicy.TimeLimitSeconds, spec.ActiveDeadlineSeconds = spec.ActiveDeadlineSeconds, nil
	}

	m.renameConfigMap(implementation == "OpenMPI")
	host := "$host"
	if m.worker != nil {
		host += ".$TRAININGJOB_NAMESPACE.svc"
		if main := m.worker.main(); len(main.Command)+len(main.Args) == 0 {
			main.Command = []string{"/usr/sbin/sshd", "-De"}
		}
		if !atStartup || !m.workersMayAwaitLauncher() {
			m.launcher.after = m.worker.Name
			m.awaitSSHD()
		}
		m.mountKey(keyFolder)
	}
	m.setLauncherEnv(m.variablesOf(implementation)...)
	m.addHostFiles(hostFormat{hostfile: host + lo.Ternary(implementation == "OpenMPI", " slots=$slots", ":$slots"), discovery: host}, nil)
	m.finishMPI()
}

func (m *mpiDraft) variablesOf(implementation string) []corev1.EnvVar {
	const sshOptions = "-o ConnectionAttempts=10"
	switch implementation {
	case "Intel":
		return []corev1.EnvVar{env("I_MPI_HYDRA_HOST_FILE", hostfilePath), env("I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", sshOptions), env("I_MPI_PERHOST", m.slots)}
	case "MPICH":
		return []corev1.EnvVar{env("HYDRA_HOST_FILE", hostfilePath), env("HYDRA_LAUNCH_EXTRA_ARGS", sshOptions)}
	}
	return []corev1.EnvVar{env(keepNamesEnv, true), env(hostfileEnv, hostfilePath), env("OMPI_MCA_plm_rsh_args", sshOptions), env(slotsEnv, m.slots)}
}

// identify gives a role's pods what told them who they were.
func (m *mpiDraft) identify(r *role) {
	pod := &r.pod.Spec
	r.old.inSubdomain, r.old.ofJob, r.old.runsSSHD = true, r == m.launcher, r == m.worker
	m.drop(r.path.Child("template", "spec"), "the operator overrode it too", map[string]bool{"hostname": pod.Hostname != "", "subdomain": pod.Subdomain != ""})
	pod.Hostname, pod.Subdomain = "", ""
	if pod.HostNetwork {
		pod.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	}
	overrideEnv(r.main(), env("K_MPI_JOB_ROLE", r.old.name))

	m.keepOperatorLabels(r, r.old.name)
	r.pod.Labels[jobRoleLabel] = r.old.name
	delete(r.pod.Labels, replicaTypeLabel)
	// A launcher had an index only if it ran ranks, and the workers' then counted from 1.
	if (r == m.worker) == m.launcherRunsRanks {
		delete(r.pod.Labels, replicaIndexLabel)
	}
	readsIndex := slices.ContainsFunc(fieldReferences(pod), func(f *corev1.ObjectFieldSelector) bool { return strings.Contains(f.FieldPath, replicaIndexLabel) })
	if readsIndex && r == m.worker && m.launcherRunsRanks {
		m.faults.Add(r.path.Child("template", "spec"), "reads the label %s, which counted from 1 under runLauncherAsWorker; "+
			"add 1 to the variable TRAININGJOB_REPLICA_INDEX instead", replicaIndexLabel)
	}
}

// workersMayAwaitLauncher reports whether the workers might never be ready if the launcher waited for them. Otherwise it does wait.
// Under the operator it failed and backed off until their names resolved, which those did only once they were ready.
func (m *mpiDraft) workersMayAwaitLauncher() bool {
	pod := &m.worker.pod.Spec
	launcherMayUpload := slices.ContainsFunc(plan.Containers(&m.launcher.pod.Spec), func(c *corev1.Container) bool {
		return usesStorage.MatchString(joined(m.texts(m.launcher, c)))
	})
	return m.workersNeedLaunchersPod() || slices.ContainsFunc(plan.Containers(pod), func(c *corev1.Container) bool {
		gatesReadiness := c.ReadinessProbe != nil || c.StartupProbe != nil || c.Lifecycle != nil && c.Lifecycle.PostStart != nil
		isInit := slices.ContainsFunc(pod.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name })
		script := setupLoop.ReplaceAllString(withoutComments(joined(m.texts(m.worker, c))), "")
		if !launcherMayUpload {
			script = downloadLoop.ReplaceAllString(script, "")
		}
		return gatesReadiness && (m.launcherRunsRanks || strings.Contains(script, "launcher")) || isInit && waitsForSomething.MatchString(script)
	})
}

const storageTools = `(aws|gsutil|gcloud|azcopy|rclone|s5cmd|hf|huggingface-cli|git) `

var (
	waitsForSomething = regexp.MustCompile(`launcher|\b(until|while) `)
	// setupLoop starts a loop that reads a list or installs packages, and so waits for no other pod.
	setupLoop = regexp.MustCompile(`\bwhile +(IFS=\S* +)?read |\b(until|while +!) +(pip3?|apt(-get)?) `)
	// downloadLoop starts one that repeats a download, which may be of what the launcher uploads.
	downloadLoop = regexp.MustCompile(`\b(until|while +!) +` + storageTools)
	usesStorage  = regexp.MustCompile(`\b` + storageTools + `|\b(s3|gs)://`)
)

// sshdProbe passes once sshd runs, on whatever port. It also passes after five minutes, which is how long the launcher's Job
// went on trying, so that the launcher gets to say what is wrong. /dev is as old as the container.
const sshdProbe = `grep -qs ^sshd /proc/[0-9]*/comm || [ "$(($(date +%s) - $(date -r /dev +%s)))" -gt 300 ]`

var usesSSH = regexp.MustCompile(runsMPI.String() + `|ssh|\b(horovodrun|deepspeed)\b`)

// awaitSSHD is for workers that take a while to start sshd, as when they first install it.
func (m *mpiDraft) awaitSSHD() {
	main := m.worker.main()
	startsAtOnce := len(main.Command) > 0 && path.Base(main.Command[0]) == "sshd"
	if main.ReadinessProbe == nil && !startsAtOnce && usesSSH.MatchString(m.script(m.worker)+m.script(m.launcher)) {
		main.ReadinessProbe = &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", sshdProbe}}}, PeriodSeconds: 5, TimeoutSeconds: 5,
		}
	}
}

// mountKey gives the pods the operator's volume ssh-auth, which users' own init containers mount too. Root gets the plugin's copy,
// which is alike. Any other folder gets that volume, since a container that starts as root may need another user to read it.
func (m *mpiDraft) mountKey(folder string) {
	m.keyIsRoots = folder == rootsSSHFolder
	secret := m.job.Name + "-mpi-ssh-auth"
	for _, r := range m.roles {
		for _, volume := range r.pod.Spec.Volumes {
			rename := func(name *string) {
				if *name == m.job.Name+"-ssh" {
					*name = secret
					m.warn(r.path.Child("template", "spec", "volumes").Key(volume.Name), "the operator's Secret is replaced by %s, which has the same keys", secret)
				}
			}
			if volume.Secret != nil {
				rename(&volume.Secret.SecretName)
			}
			for _, source := range lo.FromPtr(volume.Projected).Sources {
				if source.Secret != nil {
					rename(&source.Secret.Name)
				}
			}
		}
		volume := corev1.Volume{Name: "ssh-auth", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
			SecretName: secret,
			Items:      []corev1.KeyToPath{{Key: corev1.SSHAuthPrivateKey, Path: "id_rsa"}, {Key: "ssh-publickey", Path: "id_rsa.pub"}, {Key: "ssh-publickey", Path: "authorized_keys"}},
		}}}
		if !m.keyIsRoots {
			m.mount(r, folder, volume)
			continue
		}
		volume.Secret.DefaultMode = new(int32(0o600))
		m.addVolume(r, volume)
	}
}
