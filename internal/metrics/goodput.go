package metrics

import (
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

// Users choose the namespaces and queues, so their number is capped, and a pair that holds no pod gives its place up.
const (
	maxTenants     = 500
	tenantLifetime = time.Hour
)

// tenant is a namespace with one of its queues, or with none.
type tenant struct{ namespace, queue string }

// otherTenants stands for all that find no place. No namespace or queue can have this name.
var otherTenants = tenant{"_other", "_other"}

// Prometheus gives each series the label "namespace" of its target, and would rename one of ours.
var (
	tenantLabels = []string{"job_namespace", "queue"}
	heldDesc     = prometheus.NewDesc("trainyard_pod_held_seconds_total",
		"Time that jobs' pods were starting on a node, running or restarting, summed over pods.", tenantLabels, nil)
	trainingDesc = prometheus.NewDesc("trainyard_pod_training_seconds_total",
		"The part of that time in which their programs ran, in a job that was running and not stalled.", tenantLabels, nil)
)

// usage is a number of pods, or its integral in seconds.
type usage struct{ held, training float64 }

func (u *usage) add(other usage, times float64) {
	u.held += times * other.held
	u.training += times * other.training
}

// podsOf counts a restarting pod as held even while it has no node, since its job keeps the quota and its peers wait.
func podsOf(status *api.TrainJobStatus) (pods usage) {
	if status.Phase.Final() {
		return pods
	}
	trains := meta.IsStatusConditionTrue(status.Conditions, api.ConditionRunning) && !meta.IsStatusConditionTrue(status.Conditions, api.ConditionStalled)
	for _, role := range status.Roles {
		pods.held += float64(role.Scheduled + role.Active + role.Restarting)
		if trains {
			pods.training += float64(role.Active)
		}
	}
	return pods
}

// account is one tenant's series.
type account struct {
	pods, seconds usage
	// seconds is the integral of pods up to accrued. lastHeld is when it last had any.
	accrued, lastHeld time.Time
}

// goodput sums up the time for which pods were held, and for which they trained.
type goodput struct {
	leading  bool
	accounts map[tenant]*account
	// shares holds what each job with pods adds to which account.
	shares map[types.UID]share
}

type share struct {
	account *account
	pods    usage
}

func newGoodput() *goodput {
	return &goodput{accounts: map[tenant]*account{}, shares: map[types.UID]share{}}
}

func (g *goodput) lead(now time.Time) {
	g.accrueAndExpire(now)
	g.leading = true
}

func (g *goodput) add(job *api.TrainJob, now time.Time) {
	pods := podsOf(&job.Status)
	if pods.held == 0 {
		return
	}
	a := g.accountOf(tenant{job.Namespace, job.Status.Queue}, now)
	g.accrue(a, now)
	a.pods.add(pods, 1)
	g.shares[job.UID] = share{a, pods}
}

func (g *goodput) remove(job types.UID, now time.Time) {
	if s, found := g.shares[job]; found {
		g.accrue(s.account, now)
		s.account.pods.add(s.pods, -1)
		delete(g.shares, job)
	}
}

func (g *goodput) accountOf(t tenant, now time.Time) *account {
	if g.accounts[t] == nil && len(g.accounts) >= maxTenants {
		if g.accrueAndExpire(now); len(g.accounts) >= maxTenants {
			t = otherTenants
		}
	}
	if g.accounts[t] == nil {
		g.accounts[t] = &account{accrued: now, lastHeld: now}
	}
	return g.accounts[t]
}

func (g *goodput) accrue(a *account, now time.Time) {
	if g.leading {
		a.seconds.add(a.pods, now.Sub(a.accrued).Seconds())
	}
	if a.accrued = now; a.pods.held > 0 {
		a.lastHeld = now
	}
}

func (g *goodput) accrueAndExpire(now time.Time) {
	maps.DeleteFunc(g.accounts, func(_ tenant, a *account) bool {
		g.accrue(a, now)
		return now.Sub(a.lastHeld) > tenantLifetime
	})
}

func (g *goodput) collect(out chan<- prometheus.Metric, now time.Time) {
	g.accrueAndExpire(now)
	for t, a := range g.accounts {
		out <- prometheus.MustNewConstMetric(heldDesc, prometheus.CounterValue, a.seconds.held, t.namespace, t.queue)
		out <- prometheus.MustNewConstMetric(trainingDesc, prometheus.CounterValue, a.seconds.training, t.namespace, t.queue)
	}
}
