package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/internal/transfer"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// A copy whose connection breaks is given up after so many tries in a row that get no further. The delay before
// each is twice the last, which makes about a minute in all.
const maxFruitlessTries, firstRetryDelay = 6, time.Second

// copier carries out a copyOrder: through one of the job's pods if one runs, and otherwise through a helper pod.
type copier struct {
	*session
	order copyOrder
	local localEnd

	// users holds those that a helper pod has been told to run as, since a file was closed to the one before. The last counts.
	users []int64
	// rootIsRefused means that the namespace allows no helper pod that runs as root.
	rootIsRefused bool
}

func (c *copier) run(ctx context.Context) error {
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	meter := newCopyMeter(c.app)
	for fruitless, broke := 0, false; ; {
		sentBefore := meter.sent
		err := c.try(ctx, meter)
		meter.clear()
		failure, _ := errors.AsType[*transfer.Failure](err)
		_, unreachable := errors.AsType[*url.Error](err)
		switch {
		case err == nil:
			return meter.summarize(c.order)
		case ctx.Err() != nil:
			c.note("Interrupted. The same command goes on where this one stopped.")
			return interrupted
		case failure != nil && failure.Owner != nil && !slices.Contains(c.users, *failure.Owner):
			// Only a file's owner may be able to read it, and root is nobody on some shared volumes.
			c.users = append(c.users, *failure.Owner)
		case errors.Is(err, transfer.ErrBroken) || broke && unreachable:
			if fruitless, broke = lo.Ternary(meter.sent > sentBefore, 0, fruitless+1), true; fruitless == maxFruitlessTries {
				return fmt.Errorf("the copy is unfinished, because %s; the same command goes on where this one stopped", describeBreak(err))
			}
			c.note("Trying again, because %s", describeBreak(err))
			select {
			case <-ctx.Done():
			case <-time.After(firstRetryDelay << fruitless):
			}
		default:
			return err
		}
	}
}

func describeBreak(err error) string {
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Sprintf("%v: %v", transfer.ErrBroken, unreachable.Err)
	}
	return err.Error()
}

// try looks at the job anew, since its pods may have ended or been replaced meanwhile.
func (c *copier) try(ctx context.Context, meter *copyMeter) error {
	w, err := c.findWorkspace(ctx, c.order.job, c.order.claim)
	if err != nil {
		return err
	}
	var pods []corev1.Pod
	if w.job.UID != "" {
		if pods, err = c.pods(ctx, w.job); err != nil {
			return err
		}
	}
	if c.order.uploads && w.plan != nil && w.plan.WorkspaceIsUnasked() {
		// A claim that was made only for downloads could go with its job, and these files with it.
		if err := c.retainWorkspace(ctx, w.job); err != nil {
			return err
		}
	}
	if pod := podWithAgent(pods); pod != nil && len(c.users) == 0 {
		return c.copyThrough(ctx, pod, protocol.Executable, w, meter)
	}
	if w.image = cmp.Or(c.order.image, w.image); w.image == "" {
		return fmt.Errorf("no job of namespace %s shows which image Trainyard has here; run one first, or ask your platform team and pass --image", c.namespace)
	}
	use := func(helper *corev1.Pod) error { return c.copyThrough(ctx, helper, protocol.Name, w, meter) }
	neighbour := c.podThatHolds(ctx, w)
	newHelper := func() *corev1.Pod {
		helper := w.helperPod(pods, !c.order.uploads)
		if neighbour != nil {
			placeBeside(helper, neighbour)
		}
		return helper
	}
	helper := newHelper()
	switch {
	case len(c.users) > 0:
		runHelperAs(helper, c.users[len(c.users)-1])
	case plan.MayBeRoot(w.trainingPodSpec(pods)) && !c.rootIsRefused:
		// A program's files may be closed to all others, as those of safetensors are.
		runHelperAs(helper, 0)
		if err := c.withHelper(ctx, helper, copyPatience, use); helper.UID != "" || !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
			return err
		}
		c.rootIsRefused, helper = true, newHelper()
	}
	return c.withHelper(ctx, helper, copyPatience, use)
}

// podThatHolds returns a pod that keeps the workspace's claim on its node, or nil.
func (c *copier) podThatHolds(ctx context.Context, w *workspace) *corev1.Pod {
	var pods corev1.PodList
	if !w.isOnOneNode || c.client.List(ctx, &pods, c.in()) != nil {
		return nil
	}
	return lo.FindOrElse(lo.ToSlicePtr(pods.Items), nil, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && observed.PodOf(pod, nil).MayRun && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == w.claim.Name
		})
	})
}

// copyThrough runs the agent in a pod as the other end of the copy.
func (c *copier) copyThrough(ctx context.Context, pod *corev1.Pod, agent string, w *workspace, meter *copyMeter) error {
	command := []string{agent, "send", plan.WorkspacePath, c.order.remote}
	if c.order.uploads {
		command = []string{agent, "receive", plan.WorkspacePath, c.order.remote, (&plan.Plan{Job: w.job}).LogFolder()}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stdin, toPod := io.Pipe()
	fromPod, stdout := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- c.execWith(ctx, pod, stdin, stdout, command)
		_, _ = stdin.Close(), stdout.Close()
	}()
	err := c.local.copy(transfer.NewConn(fromPod, toPod, func() { cancel(transfer.ErrSilent) }), meter)
	_ = toPod.Close()
	if !errors.Is(err, transfer.ErrBroken) {
		return err
	}
	switch cause := <-ended; {
	case lacksRightToExec(cause):
		return fmt.Errorf("%w; copying takes the role edit", cause)
	case cause != nil:
		return fmt.Errorf("%w: %s", err, cause.Error())
	}
	return err
}
