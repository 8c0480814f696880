package mpi

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/pkg/framework"
)

const (
	keyVolume = "mpi-ssh-auth"
	publicKey = "ssh-publickey"
	// knownHosts lets ssh check an sshd that uses the job's key as its host key. It is not mounted under
	// ssh's default name, because images with host keys of their own would then be taken for impostors.
	knownHosts = "job_known_hosts"
)

// addKey gives the launcher and the nodes an SSH key that no other job has.
func addKey(b *framework.Builder) {
	p := b.Plan
	secret := p.Job.Name + "-" + keyVolume
	b.AddCompanion(framework.Companion{Lifetime: framework.OfJob, Fill: newKey, Object: &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Name: secret},
		Type:       corev1.SecretTypeSSHAuth,
		Immutable:  new(true),
	}})
	for _, role := range b.Roles() {
		if role == p.Trainer || role == p.Sized {
			installKey(b, role, secret)
		}
	}
}

func newKey(random io.Reader) (map[string][]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P521(), random)
	if err != nil {
		return nil, fmt.Errorf("generating an SSH key: %w", err)
	}
	private, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, fmt.Errorf("encoding the private SSH key: %w", err)
	}
	public, err := ssh.NewPublicKey(&key.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("encoding the public SSH key: %w", err)
	}
	line := ssh.MarshalAuthorizedKey(public)
	return map[string][]byte{
		corev1.SSHAuthPrivateKey: pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}),
		publicKey:                line,
		knownHosts:               append([]byte("* "), line...),
	}, nil
}
