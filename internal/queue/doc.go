// Package queue decides what a job's Kueue Workloads should be, and reads what Kueue says of them. It does no I/O.
//
// A job has one base Workload, for the pods that it can't run without. An elastic job has a surplus Workload
// for each step of nodes above its minimum, which Kueue can preempt without stopping the job.
//
// In each reconcile the controller fills in a [State]. [State.Summary] and [State.Grant] give Decide its input.
// Once the job's new status is written, [State.Changes] returns the changes to make to the Workloads.
//
// An eviction takes several reconciles:
//
//  1. Kueue sets the condition Evicted on the base Workload. It stops no pods, and the quota stays reserved.
//  2. Summary reports that the job is not admitted. Decide makes the job Queued and stops its attempt, which
//     spends no restart. While the attempt may have pods, Changes leaves the base Workload as it is.
//  3. When the pods are gone, Changes deletes any surplus Workloads and releases the base's quota
//     reservation (withQuotaReleased). The same Workload is then pending again.
//  4. Kueue admits the Workload again, Summary reports that, and Decide starts a new attempt.
//
// If Kueue evicts only a surplus Workload, Grant returns a smaller size and Decide shrinks the job.
// Changes deletes that Workload when the removed pods are gone (surplusChanges).
//
// Under MultiKueue a job has one Workload on the manager cluster (dispatch.go), and Kueue copies that and then the job
// to a worker cluster (prebuilt.go). What can't make that journey is refused (portable.go).
package queue
