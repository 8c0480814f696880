//go:build linux

// Package remoteshell lets one pod of a job run a command in another, as `kubectl exec` does, with no right in the
// Kubernetes API and no sshd in the image. It speaks SSH, and each end must prove that it has the job's key.
package remoteshell

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	// Linux hands out no port above 60999 by itself.
	firstPort, portCount = 61000, 4536
	// connectTimeout outlasts a DNS server's memory of a name that didn't resolve.
	connectTimeout = 45 * time.Second
)

// ReadKey reads the job's private key.
func ReadKey(file string) (ssh.Signer, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading the job's SSH key: %w", err)
	}
	key, err := ssh.ParsePrivateKey(text)
	if err != nil {
		return nil, fmt.Errorf("reading the job's SSH key from %s: %w", file, err)
	}
	return key, nil
}

// Port is where the pod of that DNS name listens. It depends on the job's key and on the index that ends the pod's
// host name, so that pods on the host's network can share a node.
func Port(key ssh.Signer, host string) string {
	hostname, _, _ := strings.Cut(host, ".")
	index, _ := strconv.ParseUint(hostname[strings.LastIndex(hostname, "-")+1:], 10, 32)
	return strconv.FormatUint(firstPort+(uint64(crc32.ChecksumIEEE(key.PublicKey().Marshal()))+index)%portCount, 10)
}

// Run has the server at an address run a line of shell, and returns its exit code. The command gets no input.
func Run(key ssh.Signer, address, command string, stdout, stderr io.Writer) (int, error) {
	client, err := connect(key, address)
	if err != nil {
		return 0, fmt.Errorf("can't reach %s; see whether its pod runs, and whether a NetworkPolicy is in the way: %w", address, err)
	}
	defer client.Close()
	session, err := client.NewSession()
	if err == nil {
		session.Stdout, session.Stderr = stdout, stderr
		err = session.Run(command)
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	} else if err != nil {
		return 0, fmt.Errorf("connection closed by %s: %w", address, err)
	}
	return 0, nil
}

func connect(key ssh.Signer, address string) (*ssh.Client, error) {
	deadline := time.Now().Add(connectTimeout)
	conn, err := net.DialTimeout("tcp", address, connectTimeout)
	for err != nil && time.Now().Before(deadline) {
		time.Sleep(500 * time.Millisecond)
		conn, err = net.DialTimeout("tcp", address, connectTimeout)
	}
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(connectTimeout))
	secured, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(key.PublicKey()),
	})
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{})
	return ssh.NewClient(secured, channels, requests), nil
}
