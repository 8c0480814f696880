//go:build e2e

package cli_test

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/cluster"
	"github.com/trainyard-dev/trainyard/test/scenario"
)

// shell is the start of a command line that runs a job in which no framework has to load.
const shell = "run --runtime torch-distributed --image " + cluster.BaseImage

func lines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

// relay passes connections on to the cluster's API server, and returns its own address and a way to break them.
func relay() (server string, cut func()) {
	GinkgoHelper()
	target, err := url.Parse(scenario.Cluster.Config.Host)
	Expect(err).NotTo(HaveOccurred())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	var open sync.Map
	go func() {
		for in, err := listener.Accept(); err == nil; in, err = listener.Accept() {
			out, err := net.Dial("tcp", target.Host)
			if err != nil {
				in.Close()
				continue
			}
			open.Store(in, nil)
			for _, pair := range [][2]net.Conn{{in, out}, {out, in}} {
				go func() {
					defer pair[0].Close()
					_, _ = io.Copy(pair[0], pair[1])
				}()
			}
		}
	}()
	return "https://" + listener.Addr().String(), func() {
		for connection := range open.Range {
			connection.(net.Conn).Close()
		}
	}
}

var _ = Describe("run --script", func() {
	It("runs a local PyTorch script on two nodes, and prints what each rank says", func() {
		script := scenario.File("train.py", `import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()}: the sum is {total}")
dist.destroy_process_group()
`)
		stdout, stderr := scenario.Ends(ns.Trainyard("run hello --runtime torch-distributed --nodes 2 --script", script), 0)
		Expect(lines(stdout)).To(ContainElements("node[0]: rank 0 of 2: the sum is 3", "node[1]: rank 1 of 2: the sum is 3"))
		Expect(stderr).To(MatchRegexp(`(?s)==> Running.*==> Succeeded[^\n]*\n$`))
		scenario.Ends(ns.Trainyard("status hello"), 0)
	})

	It("exits with the outcome of a script that fails, whose words and log are left as they are", func() {
		script := scenario.File("my job.sh", "#!/bin/sh\r\nprintf '%s\\n' \"$1\" \"$NOTE\"\r\nprintf 'no newline'\r\nexit 7\r\n")
		const word, note = "$(TRAININGJOB_NAME) costs $$5", "größe, $$(HOME) and $"
		stdout, stderr := scenario.Ends(ns.Trainyard(shell+" broken --retries 0", "--script", script, "--env", "NOTE="+note, "--", script, word), 2)
		Expect(lines(stdout)).To(Equal([]string{"node[0]: " + word, "node[0]: " + note, "node[0]: no newline"}))
		Expect(stderr).To(MatchRegexp("==> Failed: .*exited with code 7"))

		stdout, _ = scenario.Ends(ns.Trainyard("logs broken --rank 0 --prefix=false"), 0)
		Expect(lines(stdout)).To(Equal([]string{word, note, "no newline"}))
		stdout, _ = scenario.Ends(ns.Trainyard("status broken"), 0)
		Expect(stdout).To(And(ContainSubstring("| no newline"), ContainSubstring("logs broken --role node --rank 0")))
	})
})

var _ = It("logs -f prints each line once, through a broken connection, a restart and a resize", func() {
	const program = `start=$TRAININGJOB_REPLICA_RESTARTCOUNT
trap 'echo "start $start: stopped"; exit' TERM
for step in $(seq 1000); do echo "start $start: step $step"; sleep 0.3; done`
	job := ns.Follow("steps")
	scenario.Ends(ns.Trainyard(shell+" steps --detach --nodes 1 --elastic 1:2 -- sh -c", program), 0)
	server, cut := relay()
	logs := ns.Trainyard("logs -f steps --server " + server)
	printed := func() []string { return lines(string(logs.Out.Contents())) }

	Eventually(printed).Should(ContainElement("node[0]: start 0: step 2"))
	cut()
	Eventually(printed).Should(ContainElement(fmt.Sprintf("node[0]: start 0: step %d", len(printed())+5)))
	scenario.Ends(ns.Trainyard("restart steps"), 0)
	Eventually(printed).Should(ContainElement("node[0]: start 1: step 1"))
	first := slices.DeleteFunc(printed(), isFromAgent)
	job.Scale(2)
	Eventually(printed).Should(ContainElement(HavePrefix("node[1]: ")))
	job.Patch("metadata: {annotations: {" + api.StopAnnotation + ": Failed}}")
	scenario.Ends(logs, 0)

	step := 0
	for ; first[step] != "node[0]: start 0: stopped"; step++ {
		Expect(first[step]).To(Equal(fmt.Sprintf("node[0]: start 0: step %d", step+1)))
	}
	Expect(first[step+1]).To(Equal("node[0]: start 1: step 1"))
	Expect(printed()).To(ContainElement("node[0]: --- Trainyard starts the program again ---"))
})
