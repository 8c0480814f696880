//go:build linux

package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/samber/lo"
	"k8s.io/client-go/util/cert"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/rpc"
)

// The tests run this binary under the agent's name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == protocol.Name {
		main()
		return
	}
	SetDefaultEventuallyTimeout(time.Minute)
	os.Exit(m.Run())
}

// container is a folder with the agent installed in it, which is also the program's working directory.
type container struct {
	*WithT
	t                    *testing.T
	folder, pythonFolder string
	flags, env           []string
	cmd                  *exec.Cmd
	stdout, stderr       *gbytes.Buffer
}

func newContainer(t *testing.T) *container {
	t.Parallel()
	// A virtual environment has no user site, and the machine's python3 may be in one.
	python, err := exec.Command("python3", "-c", `import sys; print(sys.base_prefix + "/bin", end="")`).Output()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip("needs python3")
	}
	// The name of a test's own folder can be too long for a socket.
	c := &container{WithT: NewWithT(t), t: t, folder: lo.Must(os.MkdirTemp("", "agent")), pythonFolder: string(python)}
	c.env = []string{"PATH=" + c.pythonFolder + ":/usr/bin:/bin"}
	t.Cleanup(func() { c.Expect(os.RemoveAll(c.folder)).To(Succeed()) })
	install := &exec.Cmd{Path: lo.Must(os.Executable()), Args: []string{protocol.Name, "install", c.folder}}
	c.Expect(install.CombinedOutput()).To(BeEmpty())
	return c
}

func (c *container) path(name string) string { return filepath.Join(c.folder, name) }

func (c *container) write(name, text string) {
	c.Expect(os.MkdirAll(filepath.Dir(c.path(name)), 0o700)).To(Succeed())
	c.Expect(os.WriteFile(c.path(name), []byte(text), 0o600)).To(Succeed())
}

func (c *container) start(command ...string) {
	c.write("termination-log", "")
	args := append([]string{"run", "--termination-log=" + c.path("termination-log"), "--token-file=" + c.path("termination-log")}, c.flags...)
	c.cmd = exec.Command(c.path(protocol.Name), append(append(args, "--"), command...)...)
	c.stdout, c.stderr = gbytes.NewBuffer(), gbytes.NewBuffer()
	c.cmd.Dir, c.cmd.Env, c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = c.folder, c.env, strings.NewReader("from stdin"), c.stdout, c.stderr
	c.Expect(c.cmd.Start()).To(Succeed())
	c.t.Cleanup(func() { _ = c.cmd.Process.Kill() })
}

// wait expects the agent to exit with that code, and returns what it has left.
func (c *container) wait(code int) protocol.Ending {
	c.t.Helper()
	_ = c.cmd.Wait()
	c.Expect(c.cmd.ProcessState.ExitCode()).To(Equal(code), "%s%s", c.stdout.Contents(), c.stderr.Contents())
	return c.ending()
}

func (c *container) ending() protocol.Ending {
	return lo.FromPtr(protocol.ParseEnding(string(lo.Must(os.ReadFile(c.path("termination-log"))))))
}

func (c *container) ask(question string) string {
	return string(bytes.TrimSpace(lo.Must(exec.Command(c.path(protocol.Name), question).Output())))
}

// controller passes on an agent's reports, and the orders that a test gives.
type controller struct {
	reports  chan protocol.Report
	orders   chan protocol.Orders
	isCutOff *atomic.Bool
}

// serve has the agent connect to a stand-in for the controller.
func (c *container) serve() controller {
	key := lo.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	certificate := lo.Must(cert.NewSelfSignedCACert(cert.Config{CommonName: rpc.ServerName}, key))
	s := controller{make(chan protocol.Report, 1000), make(chan protocol.Orders, 1000), &atomic.Bool{}}
	listener := lo.Must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}}}))
	c.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		agent, _ := lo.Must2(rpc.Accept(c.t.Context(), lo.Must(listener.Accept()).(*tls.Conn)))
		agent.Welcome(func(report *protocol.Report) error {
			if s.isCutOff.Load() {
				return nil
			}
			s.reports <- *report
			return agent.Send(protocol.Orders{Received: lo.FromPtr(report.Serial)})
		})
		for orders := range s.orders {
			_ = agent.Send(orders)
		}
	}()
	c.flags = append(c.flags, "--controller="+listener.Addr().String(), "--controller-certificate="+base64.StdEncoding.EncodeToString(certificate.Raw))
	return s
}

// failure matches a *protocol.Failure. A negative rank is none.
func failure(rank, code int, errorLine string) OmegaMatcher {
	return And(HaveField("Error", ContainSubstring(errorLine)), HaveField("ExitCode", HaveValue(BeEquivalentTo(code))),
		HaveField("Rank", lo.Ternary(rank < 0, BeNil(), HaveValue(BeEquivalentTo(rank)))))
}
