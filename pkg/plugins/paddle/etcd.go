package paddle

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/framework"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const etcdPort = 2379

// shapeEtcd decides whether the launcher regroups, and through which etcd.
func shapeEtcd(p *plan.Plan) {
	endpoint, role := p.MLPolicy().Paddle.EtcdEndpoint, p.Role(etcdRole)
	if endpoint != nil && !isEndpoint(*endpoint) {
		p.Refuse(p.RuntimePath("mlPolicy", name, "etcdEndpoint"),
			"%q is not HOST:PORT; give one DNS name or IPv4 address and its port, with no scheme", *endpoint)
	}
	hasRole := role != nil && role != p.Trainer && role.Pods > 0
	p.Trainer.Regroups = p.Elastic.Enabled() && (endpoint != nil || hasRole)
	switch {
	case !hasRole:
	case role.Pods > 1:
		p.Refuse(p.SizePath(role), "Paddle's launcher uses a single etcd; give role %q 1 pod", role.Name)
	case !p.Abstract && (endpoint != nil || !p.Trainer.Regroups):
		leaveOut(p, role)
	case p.Trainer.Regroups:
		// The launchers' leases go with it, whatever scope the job sets for all of its roles.
		if _, own := p.RestartSource(role, func(r *api.Restart) bool { return r.Scope != nil }, "scope"); !own {
			role.Policies.Restart.Scope = new(api.ScopeAll)
		}
	}
}

func isEndpoint(endpoint string) bool {
	host, port, _ := strings.Cut(endpoint, ":")
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(host, ".")))) == 0
}

// leaveOut removes the pods of an etcd that nothing would use.
func leaveOut(p *plan.Plan, etcd *plan.Role) {
	etcd.Pods = 0
	for _, role := range p.Roles {
		etcd.PassOnDependencies(&role.Job)
	}
}

func etcdURL(b *framework.Builder) string {
	endpoint := ptr.Deref(b.Plan.MLPolicy().Paddle.EtcdEndpoint, "")
	if endpoint == "" {
		endpoint = fmt.Sprintf("%s:%d", b.Host(b.Plan.Role(etcdRole), 0), etcdPort)
	}
	// Older launchers remove the scheme by stripping its letters, and so take them from the host too.
	// They leave a capital alone, and DNS ignores case.
	if strings.ContainsAny(endpoint[:1], "etcd") {
		endpoint = strings.ToUpper(endpoint[:1]) + endpoint[1:]
	}
	return "etcd://" + endpoint
}
