package convert

import (
	"regexp"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// addressVariables are those in which the operators gave a pod the names of others. They now hold DNS names of another form.
var addressVariables = []string{"MASTER_ADDR", "PET_MASTER_ADDR", "PET_RDZV_ENDPOINT", "COORDINATOR_ADDRESS", "WORKER_ADDRS", "PADDLE_MASTER"}

var (
	// cutsAddress matches a nameUse's shape. Cutting at a colon or a comma works as it did.
	cutsAddress         = regexp.MustCompile(`@{[#%/][^}]*(-|master|worker)|@ *\| *(sed [^|]*(master|worker|\*-|-\.\*)|(cut|awk) [^|]*-[dF] ?-)`)
	cutsAddressInPython = regexp.MustCompile(`@\.(r?(split|partition)\(["']-|\w+\(f?["'][^"']*(master|worker|-0))|@\[[-:\d]|\bre\.\w+\(.*(master|worker|-0|-\\d).*["'].*@`)
	addressInPython     = variableInPython(addressVariables...)
)

// checkAddressUses refuses a script that cuts the job's name out of another pod's, or makes a third pod's from it.
func (d *draft) checkAddressUses(r *role, container *corev1.Container) {
	for _, t := range d.texts(r, container) {
		found := findInPython(*t.value, addressInPython, cutsAddressInPython.MatchString)
		uses := usesOf(withoutComments(*t.value), sets.New(addressVariables...), false)
		if use, cuts := lo.Find(uses, func(use nameUse) bool { return cutsAddress.MatchString(use.shape) }); cuts {
			found = use.command
		}
		if found != "" {
			d.faults.Add(t.path, "%s takes a pod's address apart, in %q, and that would have another form; "+
				"use TRAININGJOB_NAME for the job's name, and write a pod's address as %s-ROLE-0-INDEX.%[3]s", t.subject(), found, d.job.Name)
		}
	}
}
