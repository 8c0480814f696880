package mpi

import (
	"bytes"
	"crypto/rand"
	"testing"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
)

func TestEachJobGetsAKeyPairOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		data, err := newKey(rand.Reader)
		if err != nil {
			t.Fatal(err)
		}
		signer, err := ssh.ParsePrivateKey(data[corev1.SSHAuthPrivateKey])
		if err != nil {
			t.Fatal(err)
		}
		public := ssh.MarshalAuthorizedKey(signer.PublicKey())
		if !bytes.Equal(data[publicKey], public) || !bytes.HasSuffix(data[knownHosts], public) {
			t.Errorf("%q and %q don't both hold the private key's other half, %q", data[publicKey], data[knownHosts], public)
		}
		if seen[string(public)] {
			t.Error("two jobs got the same key")
		}
		seen[string(public)] = true
	}
}
