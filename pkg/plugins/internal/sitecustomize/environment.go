package sitecustomize

import (
	"fmt"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/pkg/framework"
)

// Guard returns a default that holds advice in place of a number, for a variable that a framework parses before it trains.
// sitecustomize.py removes it, so only a Python that has missed the file fails, with an error that quotes the advice.
func Guard(variable string) corev1.EnvVar {
	return framework.Env(variable, "Trainyard needs "+Folder+" on PYTHONPATH, and python without -I, to keep this program "+
		"from training alone. If it is meant to, unset "+variable)
}

// environment is the change to a command's variables that makes Python find Folder.
type environment struct {
	// extendPythonPath puts Folder first on PYTHONPATH.
	extendPythonPath bool
	defaults         []corev1.EnvVar
}

// setIn makes the change in a container's spec, which hides the image's values. Folder goes ahead of pythonPath.
func (e environment) setIn(container *corev1.Container, pythonPath string) {
	if e.extendPythonPath {
		framework.SetEnv(container, framework.Env(pythonPathEnv, strings.TrimSuffix(Folder+":"+pythonPath, ":")))
	}
	framework.DefaultEnv(container, e.defaults...)
}

// prelude returns words to put ahead of a command. They make the change inside the container, where the image's
// values can be seen, and then exec the command.
func (e environment) prelude(interpreter string) []string {
	base := path.Base(interpreter)
	if pythonProgram.MatchString(base) {
		return []string{interpreter, "-c", e.pythonLine()}
	}
	return []string{interpreter, "-c", e.shellLine(), base}
}

func (e environment) pythonLine() string {
	statements := []string{"import os, sys"}
	if e.extendPythonPath {
		statements = append(statements, `os.environ["PYTHONPATH"] = ":".join(filter(None, ["`+Folder+`", os.getenv("PYTHONPATH")]))`)
	}
	for _, variable := range e.defaults {
		statements = append(statements, fmt.Sprintf("os.environ.setdefault(%q, %q)", variable.Name, variable.Value))
	}
	return strings.Join(append(statements, "os.execvp(sys.argv[1], sys.argv[1:])"), "; ")
}

func (e environment) shellLine() string {
	var statements []string
	if e.extendPythonPath {
		statements = append(statements, `export PYTHONPATH="`+Folder+`${PYTHONPATH:+:$PYTHONPATH}"`)
	}
	for _, variable := range e.defaults {
		statements = append(statements, fmt.Sprintf(`export %[1]s="${%[1]s-%[2]s}"`, variable.Name, variable.Value))
	}
	return strings.Join(append(statements, `exec "$@"`), "; ")
}
