// Package agents is the controller's end of the agents' connections. It keeps what each agent has reported (store.go), passes
// orders on (orders.go), and notices silence (silence.go). It serves only those that prove which pod they are in (server.go, auth.go),
// at a bounded cost (listener.go).
//
// Only the leader listens, because reports live in its memory. A new leader hears them again when the agents reconnect.
package agents

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/observed"
)

const (
	// newsDelay gathers the news of a job's agents into one reconcile.
	newsDelay = 100 * time.Millisecond
	// A restart in place waits for news of a program three times.
	programNewsDelay = 5 * time.Millisecond
	// A job's progress is passed on to a decision, and so written, at most once in progressSpacing. If many jobs report
	// progress, they wait longer, and together cost no more than progressRate writes a second.
	progressSpacing, progressRate = 10 * time.Second, 20
	// A job keeps the logs of the first maxLogs failures among those that come together, since the first cause is among them.
	maxLogs, logsTogether = 8, 30 * time.Second
)

// Store holds the reports of all jobs' agents.
type Store struct {
	// enqueue asks for a reconcile of a job after a delay.
	enqueue func(client.ObjectKey, time.Duration)

	mutex sync.Mutex
	jobs  map[client.ObjectKey]*job
	// reporting counts the jobs that have progress.
	reporting int
}

type job struct {
	uid    types.UID
	agents map[types.UID]*agent
	logs   []podLog
	// latest becomes published at the first reconcile after nextPublication.
	published, latest *observed.Progress
	nextPublication   time.Time
	// hosts is the last list of new pods. hostsVersion rises whenever that gains an entry.
	hosts        []protocol.Host
	hostsVersion int32
}

type agent struct {
	observed.Agent
	// stream is nil while it is not connected.
	stream *stream
	node   string
	// hasEnded means that its pod no longer runs, so its silence says nothing of the node.
	hasEnded       bool
	orderedToStart time.Time
}

type podLog struct {
	protocol.Log
	pod      string
	received time.Time
}

// identity is a pod, and the job that it belongs to.
type identity struct {
	job            client.ObjectKey
	jobUID, podUID types.UID
	pod, node      string
}

// find returns a stream's job and agent, or nil if the stream has been replaced or its pod is gone. The caller holds the mutex.
func (s *Store) find(from *stream) (*job, *agent) {
	if j := s.jobs[from.job]; j != nil && j.agents[from.podUID] != nil && j.agents[from.podUID].stream == from {
		return j, j.agents[from.podUID]
	}
	return nil, nil
}

// connect makes a stream its pod's only one. The pod counts as connected from its first report.
func (s *Store) connect(opened *stream) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	j := s.jobs[opened.job]
	if j == nil || j.uid != opened.jobUID {
		s.drop(opened.job)
		j = &job{uid: opened.jobUID, agents: map[types.UID]*agent{}}
		s.jobs[opened.job] = j
	}
	a := cmp.Or(j.agents[opened.podUID], &agent{})
	a.stream.close()
	j.agents[opened.podUID], a.stream = a, opened
	a.node, a.ClockOffset = opened.node, opened.clockOffset
}

// disconnect takes the reason for which the controller has closed the stream, if it has.
func (s *Store) disconnect(closed *stream, refusal string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if _, a := s.find(closed); a != nil {
		if a.Connected {
			a.Since = time.Now()
		}
		a.stream, a.Connected, a.Refusal = nil, false, refusal
		s.enqueue(closed.job, newsDelay)
	}
}

// record takes in a report that has passed its Check. A sign of life alone enqueues nothing.
func (s *Store) record(from *stream, report *protocol.Report, now time.Time) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	j, a := s.find(from)
	if a == nil {
		return
	}
	isNews := !a.Connected || a.Heartbeat != report.Heartbeat || a.Output != report.Output || report.Retried != nil
	isNews = isNews || !ptr.Equal(a.Standby, report.Standby)
	a.Standby = report.Standby
	if !a.Connected {
		a.Connected, a.Since, a.Refusal = true, now, ""
	}
	a.Heard, a.LastLife = now, now.Add(-time.Duration(report.QuietMillis)*time.Millisecond)
	a.NodeIsSilent = false
	if program := report.Program; program != nil {
		a.recordProgram(*program)
		if isPartOfRestart := program.Start > 0 || !program.Runs(); isPartOfRestart {
			s.enqueue(from.job, programNewsDelay)
		}
	}
	a.Heartbeat, a.Output, a.Retried = report.Heartbeat, report.Output, cmp.Or(report.Retried, a.Retried)
	if report.Stacks != nil && a.Stacks == nil && !a.StacksAsked.IsZero() {
		a.Stacks, isNews = report.Stacks, true
	}
	if report.Log != nil {
		j.addLog(podLog{*report.Log, from.pod, now})
	}
	if report.Progress != nil {
		if j.latest == nil {
			s.reporting++
		}
		if j.latest == j.published {
			s.enqueue(from.job, j.nextPublication.Sub(now))
		}
		j.latest = &observed.Progress{Progress: *report.Progress, Time: now}
	}
	if isNews {
		s.enqueue(from.job, newsDelay)
	}
}

func (a *agent) recordProgram(program protocol.Program) {
	if a.Program != nil && a.Program.Start != program.Start {
		a.Retried = nil
	}
	// A start that was said to be older than its order would escape the back-off of a crash loop.
	if !a.orderedToStart.IsZero() && program.Start > 0 {
		program.StartTime = lo.Latest(program.StartTime, a.orderedToStart.Add(a.ClockOffset))
	}
	a.Program = &program
}

func (j *job) addLog(log podLog) {
	if len(j.logs) == maxLogs && log.received.Sub(j.logs[0].received) > logsTogether {
		j.logs = slices.Delete(j.logs, 0, 1)
	}
	if len(j.logs) < maxLogs {
		j.logs = append(j.logs, log)
	}
}

// reports returns what a job's agents have said, and forgets the pods that it no longer has.
func (s *Store) reports(key client.ObjectKey, uid types.UID, pods []*observed.Pod, now time.Time) (seen observed.Agents) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	j := s.jobs[key]
	if j == nil || j.uid != uid {
		return seen
	}
	seen.ByPod = make(map[types.UID]*observed.Agent, len(j.agents))
	for _, pod := range pods {
		if a := j.agents[pod.UID]; a != nil {
			seen.ByPod[pod.UID], a.hasEnded = new(a.Agent), !pod.MayRun
			if pod.Gone {
				a.stream.close()
				delete(j.agents, pod.UID)
			}
		}
	}
	if j.published != j.latest {
		if now.Before(j.nextPublication) {
			// The queue keeps only a job's earliest time, which this reconcile may have used up.
			s.enqueue(key, j.nextPublication.Sub(now))
		} else {
			spacing := max(progressSpacing, time.Duration(s.reporting)*time.Second/progressRate)
			j.published, j.nextPublication = j.latest, now.Add(wait.Jitter(spacing+time.Second, 0.1))
		}
	}
	seen.Progress, seen.LatestProgress = j.published, j.latest
	return seen
}

// TakeLog hands over the log that a pod's agent sent for the failure at that time, or nil.
func (s *Store) TakeLog(key client.ObjectKey, pod string, failed time.Time) []byte {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	j := cmp.Or(s.jobs[key], &job{})
	// The status has whole seconds, and keeps a failure's time within its container's life.
	log, i, found := lo.FindIndexOf(j.logs, func(log podLog) bool { return log.pod == pod && log.Time.Sub(failed).Abs() < 2*time.Second })
	if found {
		j.logs = slices.Delete(j.logs, i, i+1)
	}
	return log.Text
}

// Forget drops all that is known of a job that has ended or is gone, and closes its streams.
func (s *Store) Forget(key client.ObjectKey) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.drop(key)
}

func (s *Store) drop(key client.ObjectKey) {
	j := cmp.Or(s.jobs[key], &job{})
	for _, a := range j.agents {
		a.stream.close()
	}
	if j.latest != nil {
		s.reporting--
	}
	delete(s.jobs, key)
}
