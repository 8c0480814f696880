package mpi

import (
	"cmp"
	"path"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// Only installContainer mounts the Secret, at secretFolder.
	installContainer, secretFolder = "install-ssh-key", "/run/mpi-ssh-auth"
	// copyVolume holds the user's copy. Unlike root's home, ownFolder is within every user's reach.
	copyVolume, ownFolder = "mpi-ssh", "/etc/mpi-ssh"
	rootsKeyFolder        = "/root/.ssh"
	passwd                = "/etc/passwd"
)

func keyFolder(p *plan.Plan) string {
	return ptr.Deref(p.MLPolicy().MPI.SSHAuthMountPath, rootsKeyFolder)
}

// installScript copies the key. It also writes an /etc/passwd in which the user has an account with a shell, which OpenSSH
// needs, whether or not the pod mounts that.
const installScript = `umask 077
cd ` + ownFolder + `
for file in ` + secretFolder + `/*; do cat "$file" >"${file##*/}"; done
chmod 644 id_rsa.pub authorized_keys ` + knownHosts + `
umask 022
sed -E "/^[^:]*:[^:]*:$$(id -u):/ s,[^:]*(nologin|false)$$,/bin/sh," /etc/passwd >passwd
id -un >/dev/null 2>&1 || echo "mpi:x:$$(id -u):$$(id -g)::/tmp:/bin/sh" >>passwd`

// installKey has an init container copy the key, as the main container's user. OpenSSH refuses a key that another user could
// read, and no mode of a Secret's file suits everyone: it belongs to root, and an fsGroup adds the group's right to read it.
func installKey(b *framework.Builder, role *plan.Role, secret string) {
	b.Mount(role, ownFolder, corev1.Volume{Name: copyVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}})
	pod, main := &b.Pod(role).Spec, b.Main(role)
	if folder := path.Clean(keyFolder(b.Plan)); folder != ownFolder {
		b.AddMount(role, corev1.VolumeMount{Name: copyVolume, MountPath: folder})
	}
	if ptr.Deref(plan.IdentityOf(pod).RunAsUser, 0) != 0 && plan.MountOf(main, passwd).Name == "" {
		b.AddMount(role, corev1.VolumeMount{Name: copyVolume, MountPath: passwd, SubPath: path.Base(passwd), ReadOnly: true})
	}
	if plan.ContainerNamed(pod, installContainer) != nil || slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == keyVolume }) {
		b.Refuse(b.Plan.RolePath(role), "role %q uses the name %s or %s, which MPI's key needs; rename it", role.Name, installContainer, keyVolume)
	}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: keyVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{
		SecretName: secret,
		Items: []corev1.KeyToPath{
			{Key: corev1.SSHAuthPrivateKey, Path: "id_rsa"},
			{Key: publicKey, Path: "id_rsa.pub"},
			{Key: publicKey, Path: "authorized_keys"},
			{Key: knownHosts, Path: knownHosts},
		},
	}}})
	install := framework.InitContainerFor(main, installContainer, "sh", "-ec", installScript)
	install.VolumeMounts = []corev1.VolumeMount{{Name: keyVolume, MountPath: secretFolder, ReadOnly: true}, {Name: copyVolume, MountPath: ownFolder}}
	pod.InitContainers = append(pod.InitContainers, install)
}

// allowChroot gives root's sshd a capability that it needs for each login, and that CRI-O leaves out by default. Pod Security's
// level "baseline" allows it. A key folder of its own tells that the image has another user.
func allowChroot(b *framework.Builder, role *plan.Role) {
	const chroot = corev1.Capability("SYS_CHROOT")
	main := b.Main(role)
	if !plan.MayBeRoot(&b.Pod(role).Spec) || keyFolder(b.Plan) != rootsKeyFolder {
		return
	}
	main.SecurityContext = cmp.Or(main.SecurityContext, &corev1.SecurityContext{})
	main.SecurityContext.Capabilities = cmp.Or(main.SecurityContext.Capabilities, &corev1.Capabilities{})
	if own := main.SecurityContext.Capabilities; !lo.Some(slices.Concat(own.Add, own.Drop), []corev1.Capability{chroot, "ALL"}) {
		own.Add = append(own.Add, chroot)
	}
}
