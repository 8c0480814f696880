// Package decision works out a job's next status, and what to do to the cluster. Decide is a pure function of the
// plan, the stored status, what was observed and the time.
//
// The controller writes the new status, with the job's resourceVersion as a precondition, and only then acts. The
// actions follow from the status and the observation alone. So a controller that dies at any point repeats them, and
// neither loses a restart nor counts one twice.
//
// When a node dies under a running job:
//
//  1. If its pods' peers crash, their agents say so. handleFailures begins a restart in place, with that crash as the suspect.
//  2. The dead node's agent doesn't answer the order to stop, so concludeSuspects waits.
//  3. findSilentNodes gives the node up, once its agents are silent and its Lease is overdue. Without those witnesses, that
//     takes until Kubernetes has marked it NotReady (observed.DownNode.Lost).
//  4. cause.Of now gives its pod a failure of the cause Node, which takes the suspect's place. If no peer had
//     crashed, handleFailures begins the restart here.
//  5. The restart plugin says whether that is retried. If so, the restart is counted, and otherwise the job ends.
//  6. The actions force-delete the lost pod, and let its replacement through the scheduling gate, to another node.
//  7. When the replacement's agent is ready too, advanceRestarts has all programs start.
//
// A job that can't restart in place stops its attempt in step 1, and finishStopping and startAttempt go on to a new one. Under
// the scopes Replica and Pod the attempt goes on, and only the role's Jobs or the pod are retired (restartWithinAttempt).
//
// A function that takes a *view only reads, apart from noting a plugin's error. One that takes a *draft says in its
// comment what it changes.
package decision

import (
	"github.com/trainyard-dev/trainyard/internal/observed"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

// Decide returns the job's next status and actions. It doesn't change its input.
func Decide(in Input) Result {
	d := newDraft(in)
	if !d.status.Phase.Final() {
		for _, step := range []func(*draft){
			// Enter what has happened.
			updateClock,             // Writes status.clock.
			findSilentNodes,         // Writes status.silentNodes.
			loadRoles,               // Sorts the observed pods and Jobs into the roles.
			d.supervisor.recordPods, // Writes each role's ledger.
			recordCutOffSaves,       // Sets the condition GracePeriodExceeded.

			// Find out whether the job or its attempt has to stop. Success comes before failure.
			restartIncompleteGroup,      // May retire Jobs, or stop the attempt.
			handleFailedGang,            // May stop the attempt, or end the job.
			endIfOver,                   // Asks the plugins, and may set the job's outcome.
			d.supervisor.handleFailures, // May begin a restart in place, retire pods, name a suspect, stop the attempt or end the job.
			countRetriedCrashes,         // Counts a restart, or has an agent end its pod.
			watchForStalls,              // Sets the condition Stalled, and may have an agent end its pod.
			stopIfPaused,                // May stop the attempt.
			releaseIdleGang,             // May stop the attempt.
			restartOnRequest,            // May begin a restart in place or stop the attempt, and count a restart.
			resize,                      // Asks the EDL plugin, sets the desired size, and may do either too.
			admitJoiners,                // May begin a restart in place.
			replaceOverconstrainedPods,  // May retire pods.
			replaceStrandedPods,         // May retire pods.

			// Go from one start or attempt to the next.
			concludeSuspects, // Asks the restart plugin, and counts a restart or ends the job.
			advanceRestarts,  // Stopping becomes Starting, or the restart takes new pods.
			judgeNewPods,     // Sets the condition RestartsInPlace.
			letPodsFinish,    // Ends the wait for pods that run on after the job has succeeded.
			finishStopping,   // Stopping becomes Stopped.
			startAttempt,     // Starts the next attempt, with its sizes.

			// Write down the result.
			recordOutput,   // Writes status.output.
			checkAgents,    // Sets the condition AgentsConnected.
			checkStandbys,  // Sets the condition StandbyReady.
			report,         // Writes the counts, the phase and the other conditions.
			recordProgress, // Writes status.trainerStatus.
			orderPrograms,  // Has the agents stop and start their programs.
		} {
			step(d)
		}
	}
	return Result{
		Status:        *d.status,
		Events:        d.events,
		Actions:       actions(d.view),
		UnsettledJobs: unsettledJobs(d.view),
		Orders:        d.orders,
		Assumptions:   assumptions(d.view, d.podsAreMissing),
		PodsReady:     podsReady(d.view),
		RequeueAfter:  nextDeadline(d.view),
		PluginError:   d.plugins.err,
	}
}

// supervisor is whoever restarts a job's failed pods: Trainyard (restart.go), or JobSet (follow.go).
type supervisor interface {
	// recordPods enters in each role's ledger what its pods show.
	recordPods(*draft)
	// handleFailures answers the live attempt's failures. It may retire pods and Jobs, or stop the attempt.
	handleFailures(*draft)

	// awaitsCause reports whether a failure has been left unanswered until its pod's final phase is known.
	awaitsCause(*view) bool
	// wantsPod reports whether a new pod may start at an index where none runs.
	wantsPod(r *role, index int32) bool
	// mayBeBackingOff reports whether a Job with no pods may be in the Job controller's back-off.
	mayBeBackingOff(*role, *observed.Job) bool
	// whyRemoveFinalizer says why a pod should lose the Job controller's finalizer, if it should.
	whyRemoveFinalizer(*view, *observed.Pod) string
}

func supervisorOf(p *plan.Plan) supervisor {
	if p.ManagesRestarts {
		return trainyardRestarts{}
	}
	return jobSetRestarts{}
}
