package convert

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Under the old operators a pod's name was also its host name and its address, and told its role and index. Here it ends in
// random letters. So a variable that holds it gets whichever value the container is seen to need.

// nameUse is what a container does with its pod's name.
type nameUse struct{ asAddress, takenApart, inKubectl bool }

// In these patterns NAME stands for a reference to the name, with the quotes around it.
const (
	asAddress = `(?i:getent \w+ |nslookup |\b(dig|ping|ssh|nc)( -\S+)* |(addr|address|host|endpoint|url|ip)["']?[= ]|://)NAME|NAME:(\d|\$)|` +
		`NAME *!?==? *["']?(\$[({]?\w*ADDR|JOB-)|(ADDR\w*[)}]?|JOB-[-\w]+)["']? +!?==? +NAME`
	takenApart = `\$\{(VARIABLE)(#|%|/|: *-?\d|: -)|NAME +(=~|in\b)|NAME *!?==? *\S*\*|NAME *\| *(cut|sed|awk|grep|rev|tr)\b|<<< *NAME|` +
		`["'](VARIABLE)["'][^\n]*\.(r?split|r?partition|endswith|startswith)\(`
	inKubectl = `\b(kubectl|oc) [^;|&\n]*NAME`
)

var (
	hostnameCommand = regexp.MustCompile("\\$\\(hostname( -s)?\\)|`hostname( -s)?`|\\bhostname( -s)? *\\|")
	// Nothing can stand in for the host name in a program that asks the kernel for it.
	hostnameInPython = regexp.MustCompile(`(gethostname|platform\.node)\(\)(\.(r?split|r?partition|endswith)\(|\[| *[!=]=)`)
)

const hostnameEnv = "HOSTNAME"

// keepOwnNames gives the variables that hold a pod's own name a value that works as the old one did.
func (d *draft) keepOwnNames() {
	for _, r := range d.roles {
		if r.old.name == "" {
			continue
		}
		for _, container := range plan.Containers(&r.pod.Spec) {
			for _, variable := range slices.Clone(container.Env) {
				if source := variable.ValueFrom; source != nil && source.FieldRef != nil && source.FieldRef.FieldPath == "metadata.name" {
					d.setOwnName(r, container, variable.Name, d.useOf(variable.Name, d.texts(r, container)))
				}
			}
			// On the host's network the host name is the node's, as it was.
			if !r.pod.Spec.HostNetwork && r.pod.Spec.Hostname == "" && !r.old.runsOthersCommands {
				d.keepHostname(r, container)
			}
		}
	}
}

// keepHostname sets HOSTNAME where the container relies on its form, and has the container read that in place of `hostname`.
func (d *draft) keepHostname(r *role, container *corev1.Container) {
	isSet := plan.HasEnv(container, hostnameEnv)
	for _, t := range d.texts(r, container) {
		if call := hostnameInPython.FindString(*t.value); call != "" {
			d.faults.Add(t.path, "%s relies on the pod's old host name, in %q; read the variable %s, or TRAININGJOB_REPLICA_NAME and TRAININGJOB_REPLICA_INDEX",
				cmp.Or(t.configMap, "it"), call, hostnameEnv)
		}
		call := hostnameCommand.FindString(*t.value)
		if call == "" {
			continue
		}
		withVariable := hostnameCommand.ReplaceAllStringFunc(*t.value, readVariable)
		if use := d.useOf(hostnameEnv, []text{{value: &withVariable}}); use.asAddress || use.takenApart {
			d.rewrite(t, call, readVariable(call), withVariable)
		}
	}
	if use := d.useOf(hostnameEnv, d.texts(r, container)); !isSet && (use.asAddress || use.takenApart) {
		d.setOwnName(r, container, hostnameEnv, nameUse{asAddress: use.asAddress, takenApart: use.takenApart})
	}
}

func readVariable(call string) string {
	if strings.HasSuffix(call, "|") {
		return `echo "${` + hostnameEnv + `}" |`
	}
	return "${" + hostnameEnv + "}"
}

func (d *draft) setOwnName(r *role, container *corev1.Container, variable string, use nameUse) {
	path := r.containerPath(container).Child("env").Key(variable)
	value, what := d.job.Name+"-"+r.old.name, "the name that the pod used to have"
	if !r.old.single {
		value += "-" + framework.OwnIndex
	}
	switch {
	case use.takenApart && (use.asAddress || use.inKubectl), use.asAddress && use.inKubectl:
		d.faults.Add(path, "the pod's name is used in several ways, and no one value serves them all any more; "+
			"use TRAININGJOB_SERVICE as its address, and TRAININGJOB_REPLICA_NAME and TRAININGJOB_REPLICA_INDEX for its role and index")
		return
	case use.inKubectl:
		return
	case use.asAddress:
		// The same text as the other pods have for it, so that comparisons hold.
		value, what = d.host(r, framework.OwnIndex), "the pod's DNS name, since metadata.name and the host name no longer resolve"
	}
	container.Env = podenv.Merge(container.Env, framework.Env(variable, value))
	if !use.asAddress {
		plan.MergeMap(&r.keepsOldName, map[string]bool{variable: true})
	}
	d.warn(path, "is set to %s, %s", value, what)
}

var addressVariable = regexp.MustCompile(`(?i)(addr|address|host|endpoint|url)$`)

// useOf finds what texts do with a variable, or with another that it is assigned to.
func (d *draft) useOf(variable string, texts []text) nameUse {
	all, names := joined(texts), regexp.QuoteMeta(variable)
	reference := func() string { return `["']?\$(\{(` + names + `)\}|\((` + names + `)\)|(` + names + `)\b)["']?` }
	const maxAliases = 16
	for _, assignment := range regexp.MustCompile(`(?m)(?:^|[\s;])(\w+)=`+reference()+` ?(?:;|&|$)`).FindAllStringSubmatch(all, maxAliases) {
		names += "|" + assignment[1]
	}
	matches := func(pattern string) bool {
		filled := strings.NewReplacer("NAME", reference(), "VARIABLE", names, "JOB", regexp.QuoteMeta(d.job.Name)).Replace(pattern)
		return regexp.MustCompile(filled).MatchString(all)
	}
	return nameUse{asAddress: addressVariable.MatchString(variable) || matches(asAddress), takenApart: matches(takenApart), inKubectl: matches(inKubectl)}
}
