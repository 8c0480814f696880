//go:build linux

package remoteshell

import (
	"bytes"
	"crypto/ed25519"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	"golang.org/x/crypto/ssh"
)

func newKey() ssh.Signer {
	_, private := lo.Must2(ed25519.GenerateKey(nil))
	return lo.Must(ssh.NewSignerFromKey(private))
}

func serve(t *testing.T) (key ssh.Signer, address string) {
	key, listener := newKey(), lo.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go Serve(key, listener)
	return key, listener.Addr().String()
}

func TestACommandRunsAsUnderKubectlExec(t *testing.T) {
	folder := t.TempDir()
	t.Chdir(folder)
	t.Setenv("AWKWARD", "it's \"here\"")
	key, address := serve(t)
	for _, c := range []struct {
		command, stdout, stderr string
		code                    int
	}{
		{`echo "$AWKWARD"; pwd`, "it's \"here\"\n" + folder + "\n", "", 0},
		{"echo out; echo err >&2; exit 7", "out\n", "err\n", 7},
		{"kill -9 $$", "", "", 137},
		{"cat", "", "", 0},
		{"head -c 5000000 /dev/zero", string(make([]byte, 5_000_000)), "", 0},
	} {
		var stdout, stderr bytes.Buffer
		code, err := Run(key, address, c.command, &stdout, &stderr)
		if err != nil || code != c.code || stdout.String() != c.stdout || stderr.String() != c.stderr {
			t.Errorf("%s: code %d, stdout %.80q, stderr %q, error %v", c.command, code, &stdout, &stderr, err)
		}
	}
}

func TestEachEndNeedsTheJobsKey(t *testing.T) {
	g := NewWithT(t)
	key, address := serve(t)
	_, err := Run(newKey(), address, "true", io.Discard, io.Discard)
	g.Expect(err).To(MatchError(ContainSubstring("host key mismatch")))

	for _, methods := range [][]ssh.AuthMethod{nil, {ssh.PublicKeys(newKey())}} {
		_, err = ssh.Dial("tcp", address, &ssh.ClientConfig{Auth: methods, HostKeyCallback: ssh.FixedHostKey(key.PublicKey())})
		g.Expect(err).To(MatchError(ContainSubstring("unable to authenticate")))
	}
}

func TestACommandIsStoppedWhenItsClientGoes(t *testing.T) {
	g, stopped, output := NewWithT(t), filepath.Join(t.TempDir(), "stopped"), gbytes.NewBuffer()
	t.Setenv("STOPPED", stopped)
	client := lo.Must(connect(serve(t)))
	session := lo.Must(client.NewSession())
	session.Stdout = output
	g.Expect(session.Start(`trap 'touch "$STOPPED"' TERM; sleep 100 & echo running; wait`)).To(Succeed())
	g.Eventually(output, time.Minute).Should(gbytes.Say("running"))
	g.Expect(client.Close()).To(Succeed())
	g.Eventually(func() (os.FileInfo, error) { return os.Stat(stopped) }, time.Minute).ShouldNot(BeNil())
}

func TestThePodsOfAJobHavePortsOfTheirOwn(t *testing.T) {
	g, key := NewWithT(t), newKey()
	ports := lo.Times(portCount, func(i int) int { return lo.Must(strconv.Atoi(Port(key, "job-7-node-0-"+strconv.Itoa(i)+".job-7"))) })
	g.Expect(lo.Uniq(ports)).To(HaveLen(portCount))
	g.Expect([]int{lo.Min(ports), lo.Max(ports)}).To(Equal([]int{61000, 65535}))
}
