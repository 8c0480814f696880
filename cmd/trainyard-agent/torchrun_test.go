//go:build linux

package main

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
)

func TestOnlyTorchrunItselfSkipsItsTeardown(t *testing.T) {
	c := newContainer(t)
	c.write("torch/errors.py", "class ChildFailedError(Exception): pass")
	const script = `import atexit, os, torch.errors
class Witness:
    def __del__(self, write=os.write): write(1, b"torn down")
witness = Witness()
atexit.register(print, "exit hook")
raise torch.errors.ChildFailedError`
	for name, output := range map[string]string{"torchrun": "exit hook\n", "launch.py": "exit hook\ntorn down"} {
		c.write(name, script)
		c.start("python3", name)
		c.wait(1)
		c.Expect(string(c.stdout.Contents())).To(Equal(output))
		c.Expect(c.stderr).To(gbytes.Say("ChildFailedError"))
	}
}

func TestStoreClientWaitsForItsServersPort(t *testing.T) {
	c := newContainer(t)
	c.write("torch/distributed/rendezvous.py", "def _create_c10d_store(hostname, port, rank, world_size): print('rank', rank, 'after', len(tries))")
	// The server begins to listen at the third try.
	c.start("python3", "-c", `import socket, sys
from torch.distributed import rendezvous
server, rendezvous.tries = socket.socket(), []
server.bind(("127.0.0.1", 0))
def count(event, _):
    if event == "socket.connect":
        rendezvous.tries.append(event)
        len(rendezvous.tries) == 3 and server.listen()
sys.addaudithook(count)
for rank in 0, 1:
    rendezvous._create_c10d_store(*server.getsockname(), rank, 2)`)
	c.wait(0)
	c.Expect(string(c.stdout.Contents())).To(Equal("rank 0 after 0\nrank 1 after 3\n"))
}
