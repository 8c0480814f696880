//go:build linux

package agent

import (
	"os"
	"slices"
	"strings"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/agent/reference"
)

// environment has an entry NAME=VALUE for each variable.
type environment []string

func (e *environment) unset(name string) {
	*e = slices.DeleteFunc(*e, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func (e *environment) set(name, value string) {
	e.unset(name)
	*e = append(*e, name+"="+value)
}

func (e *environment) lookUp(name string) (string, bool) {
	for _, entry := range *e {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// prepare returns the command and the variables of a start: the container's own, with the changes that the controller has sent.
func (a *agent) prepare(start *protocol.Start) (command []string, env environment) {
	env = os.Environ()
	env.unset(protocol.AwaitsStartEnv)
	for _, variable := range start.Env {
		if variable.Value == nil {
			env.unset(variable.Name)
		} else {
			env.set(variable.Name, reference.Expand(*variable.Value, env.lookUp))
		}
	}
	for _, word := range start.Command {
		command = append(command, reference.Expand(word, env.lookUp))
	}
	if command == nil {
		command = a.command
	}
	for _, entry := range a.serviceEnv {
		name, value, _ := strings.Cut(entry, "=")
		env.set(name, value)
	}
	return command, env
}
