package agents

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
)

const (
	secretName = "trainyard-agents-cert"
	// A pod trusts only the certificate that it was created with, so a new one cuts the running agents off. That is why this is not
	// the webhook's, and lasts ten years. A leader that starts in its last year renews it.
	renewBefore = 365 * 24 * time.Hour
)

// ensureCertificate reads the certificate from its Secret, and fills that if need be.
func ensureCertificate(ctx context.Context, cluster *kube.Cluster, namespace string) (tls.Certificate, error) {
	secret := &corev1.Secret{}
	if err := cluster.APIReader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: secretName}, secret); err != nil {
		return tls.Certificate{}, errors.Join(err, errors.New("apply this release's manifests or chart, which hold that Secret and the right to read it"))
	}
	stored, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
	if err == nil && time.Until(stored.Leaf.NotAfter) > renewBefore {
		return stored, nil
	}
	// After a change of leader, thousands of handshakes come at once, and RSA would take seconds for them.
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	// A node's clock may be behind.
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: rpc.ServerName, NotBefore: time.Now().Add(-24 * time.Hour)}, key)
	if err != nil {
		return tls.Certificate{}, err
	}
	certificatePEM, certificateErr := cert.EncodeCertificates(certificate)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(certificateErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	secret.Data = map[string][]byte{corev1.TLSCertKey: certificatePEM, corev1.TLSPrivateKeyKey: keyPEM}
	if err := cluster.Writer.Update(ctx, secret, "it holds no certificate that lasts another year"); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificatePEM, keyPEM)
}
