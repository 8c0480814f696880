package rpc_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
)

// FuzzLines checks that each line of an agent is either passed on as a report, and so meets the limit on their rate, or is refused.
func FuzzLines(f *testing.F) {
	const report = `{"jsonrpc":"2.0","method":"report","params":{"serial":1,"quietMillis":5}}`
	for _, seed := range []string{
		report, report + "\n" + report, report + "\n" + hello, "[" + report + "]", "", "null", "{}", "\xff",
		`{"method":"report"}`, `{"method":"report","params":null}`, `{"method":"orders","params":{}}`,
		`{"id":1,"result":1}`, `{"id":"a","error":{"code":1}}`, `{"result":null}`,
	} {
		f.Add([]byte(seed))
	}
	server, client := tlsConfigs(f)
	f.Fuzz(func(t *testing.T, text []byte) {
		near, far := net.Pipe()
		agent, welcomed := tls.Client(far, client), make(chan struct{})
		var sides sync.WaitGroup
		defer sides.Wait()
		// A refusal breaks the connection, so the agent's errors mean nothing.
		sides.Go(func() { _, _ = io.Copy(io.Discard, agent) })
		sides.Go(func() {
			_, _ = io.WriteString(agent, hello+"\n")
			<-welcomed
			_, _ = agent.Write(append(bytes.Clone(text), '\n'))
			_ = agent.CloseWrite()
		})

		peer, _, err := rpc.Accept(t.Context(), tls.Server(near, server))
		if err != nil {
			close(welcomed)
			t.Fatal(err)
		}
		reports, closed := 0, make(chan error)
		peer.Welcome(func(*protocol.Report) error {
			reports++
			return nil
		})
		peer.AfterClose(func(why error) { closed <- why })
		close(welcomed)

		why, lines := <-closed, bytes.Count(text, []byte("\n"))+1
		if _, refused := errors.AsType[*protocol.Refusal](why); refused == (reports == lines) {
			t.Errorf("%d of %d lines were reports, and the connection ended with: %v", reports, lines, why)
		}
	})
}

const hello = `{"jsonrpc":"2.0","id":0,"method":"hello","params":{"version":1,"token":"a.b.c"}}`

func tlsConfigs(t testing.TB) (server, client *tls.Config) {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: rpc.ServerName}, key)
	if err != nil {
		t.Fatal(err)
	}
	server = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}}, MinVersion: tls.VersionTLS13}
	client = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: rpc.ServerName, MinVersion: tls.VersionTLS13}
	client.RootCAs.AddCert(certificate)
	return server, client
}
