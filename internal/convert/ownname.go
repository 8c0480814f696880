package convert

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trainyard-dev/trainyard/internal/podenv"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Under the old operators a pod's name was also its host name and its address, and told its role and index. Here those
// are three texts. A variable that holds the name gets the one that the container is seen to need: see nameuse.go.

const (
	hostnameEnv = "HOSTNAME"
	// maxOwnNames bounds the work, since a container's scripts are searched once for each such variable.
	maxOwnNames = 32
)

// hostnameCommand matches a shell's ways to print the host name: in $(…) or backquotes, or at the start of a pipeline.
var hostnameCommand = regexp.MustCompile(strings.ReplaceAll(`\$\(PRINT\)|`+"`PRINT`"+`|(^|[\s;&(])PRINT *\|[^|]`, "PRINT", `(?:hostname(?: -s)?|uname -n|cat /etc/hostname)`))

// keepOwnNames gives the variables that hold a pod's own name a value that works as the old one did.
func (d *draft) keepOwnNames() {
	for _, r := range d.roles {
		if r.old.name == "" {
			continue
		}
		for _, container := range plan.Containers(&r.pod.Spec) {
			d.keepOwnName(r, container)
			d.checkAddressUses(r, container)
		}
	}
}

func (d *draft) keepOwnName(r *role, container *corev1.Container) {
	variables := sets.New[string]()
	for _, variable := range container.Env {
		if source := variable.ValueFrom; source != nil && source.FieldRef != nil && source.FieldRef.FieldPath == "metadata.name" {
			variables.Insert(variable.Name)
		}
	}
	if variables.Len() > maxOwnNames {
		d.faults.Add(r.containerPath(container).Child("env"), "has %d variables from metadata.name; keep at most %d", variables.Len(), maxOwnNames)
		return
	}
	fromField := variables.Clone()
	_, texts := d.splitTexts(r, container)
	script := joined(texts)
	// On the host's network the host name is the node's, as it was.
	hasNewHostname := !r.pod.Spec.HostNetwork && r.pod.Spec.Hostname == "" && !r.old.runsOthersCommands
	if hasNewHostname && (strings.Contains(strings.ToLower(script), "hostname") || strings.Contains(script, "uname") || strings.Contains(script, ".node(")) {
		// Nothing can stand in for the host name in a program that asks the kernel for it.
		for _, t := range texts {
			if line := hostnameUseInPython(*t.value, comparedInPython); line != "" {
				d.faults.Add(t.path, "%s relies on the form of the pod's old host name, in %q; read os.environ[%q] instead", t.subject(), line, hostnameEnv)
			}
		}
		if !plan.HasEnv(container, hostnameEnv) || variables.Has(hostnameEnv) {
			variables.Insert(hostnameEnv)
			script = hostnameCommand.ReplaceAllStringFunc(script, readHostnameEnv)
		}
	}
	if variables.Len() == 0 {
		return
	}
	for _, mount := range container.VolumeMounts {
		script += "\n/" + mount.SubPathExpr
	}
	needs := formsNeeded(script, variables, d.hasOldNames(texts))
	for _, variable := range sets.List(variables) {
		if len(needs[variable]) > 0 || fromField.Has(variable) {
			d.setOwnName(r, container, variable, needs[variable])
		}
	}
	if len(needs[hostnameEnv]) == 0 || !hasNewHostname {
		return
	}
	// The new variable may have moved the others.
	_, texts = d.splitTexts(r, container)
	for _, t := range texts {
		d.replaceHostnameCommands(t)
	}
}

// splitTexts parts the files that only the ranks which sshd starts would run from a container's own texts.
func (d *draft) splitTexts(r *role, container *corev1.Container) (forRanks, own []text) {
	if !r.old.runsSSHD || container != r.main() {
		return nil, d.texts(r, container)
	}
	named := sets.New(fileName.FindAllString(r.command(), -1)...)
	return lo.FilterReject(d.texts(r, container), func(t text, _ int) bool { return t.configMap != "" && !named.Has(t.variable) })
}

// replaceHostnameCommands has a text read HOSTNAME instead, unless it only prints what they give.
func (d *draft) replaceHostnameCommands(t text) {
	const alias = "hostname_command"
	marked := hostnameCommand.ReplaceAllStringFunc(*t.value, func(call string) string { return strings.Replace(readHostnameEnv(call), hostnameEnv, alias, 1) })
	if len(formsNeeded(marked, sets.New(alias), false)) > 0 {
		call := hostnameCommand.FindString(*t.value)
		const punctuation = " \t\n;&("
		d.rewrite(t, strings.Trim(call, punctuation), strings.Trim(readHostnameEnv(call), punctuation), hostnameCommand.ReplaceAllStringFunc(*t.value, readHostnameEnv))
	}
}

// readHostnameEnv rewrites a match of hostnameCommand.
func readHostnameEnv(call string) string {
	const reference = "${" + hostnameEnv + "}"
	pipe := strings.LastIndex(call, "|")
	if pipe < 0 {
		return reference
	}
	return call[:strings.IndexAny(call, "huc")] + `echo "` + reference + `" ` + call[pipe:]
}

func (d *draft) setOwnName(r *role, container *corev1.Container, variable string, needs map[nameForm]string) {
	path := r.containerPath(container).Child("env").Key(variable)
	value, what := d.job.Name+"-"+r.old.name, "the name that the pod used to have"
	if !r.old.single {
		value += "-" + framework.OwnIndex
	}
	switch isFromField := plan.HasEnv(container, variable); {
	case needs[noName] != "":
		d.faults.Add(path, "a name without its domain no longer equals a pod's address, in %q; compare the whole name", needs[noName])
	case len(needs) > 1:
		uses := slices.Sorted(maps.Values(needs))
		d.faults.Add(path, "no one value serves both %q and %q any more; use TRAININGJOB_SERVICE for the pod's address, "+
			"TRAININGJOB_REPLICA_NAME and TRAININGJOB_REPLICA_INDEX for its role and index, or a second variable from metadata.name", uses[0], uses[1])
	case isFromField && (needs[objectName] != "" || r.old.ofJob):
	case needs[objectName] != "":
		framework.SetEnv(container, framework.FieldEnv(variable, "metadata.name"))
		d.warn(path, "is set from metadata.name, since the host name is no longer the pod's name")
	default:
		switch {
		case needs[dnsName] != "":
			// The same text as the other pods have for it, so that comparisons hold.
			value, what = d.host(r, framework.OwnIndex), "the pod's DNS name, since metadata.name and the host name no longer resolve"
		case needs[shortName] != "":
			value, what = strings.TrimSuffix(d.host(r, framework.OwnIndex), "."+d.job.Name), "the pod's DNS name without its domain"
		default:
			plan.MergeMap(&r.keepsOldName, map[string]bool{variable: true})
		}
		container.Env = podenv.Merge(container.Env, framework.Env(variable, value))
		d.warn(path, "is set to %s, %s", value, what)
	}
}
