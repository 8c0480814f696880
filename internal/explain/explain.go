// Package explain holds the forms in which Trainyard tells users why a job is as it is.
package explain

import "fmt"

// Why is the reason and the message of a status or a condition. The zero value means that there is nothing to say.
type Why struct {
	Reason, Message string
}

// Because returns a Why with a formatted message.
func Because(reason, format string, args ...any) Why {
	return Why{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Pod names a pod by its role and its index in that role, as in node[1]. The brackets keep it from being read as a machine.
func Pod(role string, index int32) string { return fmt.Sprintf("%s[%d]", role, index) }

// Count writes a number with its noun, as in "1 node" and "2 nodes".
func Count(number int32, noun string) string {
	if number == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", number, noun)
}

// Event is a Kubernetes event about the job.
type Event struct {
	Warning         bool
	Reason, Message string
}

// The values of status.reason that more than one package sets or looks for.
const (
	ReasonInvalidSpec     = "InvalidSpec"
	ReasonRuntimeNotFound = "RuntimeNotFound"
	// ReasonRefused is for the JobSet or a companion, and ReasonPodsRefused for the JobSet's Jobs and pods.
	ReasonRefused         = "JobSetRefused"
	ReasonPodsRefused     = "PodsRefused"
	ReasonCreatingPods    = "CreatingPods"
	ReasonVolume          = "VolumeNotReady"
	ReasonAwaitingVolume  = "WaitingForVolume"
	ReasonMountFailed     = "MountFailed"
	ReasonWorkspaceExists = "WorkspaceExists"
	ReasonWorkspaceLost   = "WorkspaceLost"
	ReasonUnschedulable   = "Unschedulable"
	ReasonScheduling      = "Scheduling"
	ReasonPreparingCode   = "PreparingCode"
	ReasonImagePull       = "ImagePullFailed"
	ReasonContainerConfig = "ContainerConfigError"
	ReasonCrashLoop       = "CrashLoopBackOff"
	ReasonNoKueue         = "KueueNotInstalled"
	ReasonQueueRequired   = "QueueRequired"
	ReasonNodeOutage      = "NodeOutage"
	ReasonOrphans         = "OrphanedObjects"
)

// ReasonNotConnected is that of the condition AgentsConnected while an agent that should reach the controller doesn't.
const ReasonNotConnected = "NotConnected"
