package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

const (
	// childEnv is set in the process that downloads.
	childEnv = "TRAINYARD_INITIALIZER_CHILD"
	// childPermanent is that process's code for exitPermanent.
	childPermanent = 3
)

// supervise runs the download in a child process, and returns the program's exit code.
//
// Go ends a program with code 2, which is exitPermanent, on a panic in any goroutine or a fatal error.
// GOTRACEBACK=crash doesn't change that for a container's first process, which ignores its own SIGABRT.
func supervise() int {
	self, err := os.Executable()
	if err != nil {
		fail(exitRetry, err)
	}
	// A download survives being cut at any point, and a sync or a token
	// request can't be interrupted, so a signal just kills it.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	child := exec.CommandContext(ctx, self, os.Args[1:]...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), childEnv+"=1"), os.Stdout, os.Stderr
	if _, err = child.StdinPipe(); err == nil {
		err = child.Run()
	}

	const again = "running again keeps what has been downloaded"
	switch code := child.ProcessState.ExitCode(); {
	case code == 0 || code == exitRetry:
		return code
	case code == childPermanent:
		return exitPermanent
	case ctx.Err() != nil:
		fmt.Fprintf(os.Stderr, "error: stopped by a signal (%v); %s\n", context.Cause(ctx), again)
	default:
		fmt.Fprintf(os.Stderr, "error: the download crashed (%v); %s\n", err, again)
	}
	return exitRetry
}
