package protocol

import "time"

// Where the plugin puts the agent in a pod. The controller and the command line find it by these.
const (
	// Name is that of the program in Trainyard's image, of the init container that copies it, and of the volume for the copy.
	Name = "trainyard-agent"
	// Folder is where that volume is mounted, and Executable is the copy.
	Folder     = "/run/trainyard"
	Executable = Folder + "/" + Name
	// HeartbeatFile is the file in that folder that $TRAININGJOB_HEARTBEAT names.
	HeartbeatFile = "heartbeat"
	// HostsFile is the one that is mounted at /etc/hosts, so that the agent can write to it as any user.
	HostsFile = "hosts"
	// AwaitsStartEnv is not empty in a pod whose program must wait for the controller's order.
	AwaitsStartEnv = "TRAININGJOB_AWAITS_START"

	// CodeContainer is the init container that unpacks a job's code into CodeFolder, and installs its requirements into
	// PackagesFolder. It finds the parts of the archive in Secrets, under CodeKey.
	CodeContainer  = "prepare-code"
	CodeFolder     = "/trainyard-code"
	PackagesFolder = "/trainyard-packages"
	CodeKey        = "part"

	// TokenFolder holds TokenFile: a token that is bound to the pod, and that only the audience TokenAudience accepts.
	TokenFolder   = "/run/trainyard-token"
	TokenFile     = "token"
	TokenAudience = "trainyard.dev/agent"
)

// What the runtime of a converted MPIJob asks of the agent. Users store those runtimes, so these can't change.
const (
	// CopyAnnotation, as "true", gives a pod the Executable even if its command doesn't run under the agent.
	CopyAnnotation = "trainyard.dev/copy-agent"
	// AcceptShell and RunOn are the Executable's commands for the server and the client.
	AcceptShell, RunOn = "accept-shell", "run-on"
	// HostsRanksEnv, as "true", says that a launcher in another pod starts this container's ranks, and answers for their crashes.
	// Only the end of its own command is then a failure of the container.
	HostsRanksEnv = "TRAININGJOB_HOSTS_RANKS"
)

// StartLine is the time layout of the line that an agent writes to its log in the workspace when it starts, in UTC.
const StartLine = StartLinePrefix + time.RFC3339 + " ---"

// StartLinePrefix finds that line, which may follow an unfinished one.
const StartLinePrefix = "--- started at "
