package cluster

import "context"

// StartGangSchedulers starts Coscheduling and Volcano's scheduler, with their CRDs. Their first build takes minutes.
func (c *Cluster) StartGangSchedulers(ctx context.Context) error {
	return c.script(ctx, "gang-schedulers")
}
