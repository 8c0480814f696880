package recording

import api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"

// Blame is the first failure that a job's status should give. With no Reason, either pod may be named:
// from outside, a program that fails a while after it has left its group can't be told from its peer.
type Blame struct {
	Cause  api.Cause
	Reason string
}

// Causes has the right blame for each recording.
var Causes = map[string]Blame{
	"exit-code":                            {api.CauseProcess, "Error"},
	"exit-code-peer-first":                 {api.CauseProcess, ""},
	"out-of-memory":                        {api.CauseProcess, "OOMKilled"},
	"out-of-memory-peer-first":             {api.CauseProcess, ""},
	"stall":                                {api.CauseProcess, "Stalled"},
	"stall-peer-first":                     {api.CauseProcess, ""},
	"pod-deadline":                         {api.CauseProcess, "DeadlineExceeded"},
	"pod-deadline-peer-first":              {api.CauseProcess, ""},
	"storage-limit":                        {api.CauseProcess, "Evicted"},
	"storage-limit-peer-first":             {api.CauseProcess, "Evicted"},
	"disk-pressure-own":                    {api.CauseDisruption, "TerminationByKubelet"},
	"disk-pressure-own-peer-first":         {api.CauseDisruption, "TerminationByKubelet"},
	"memory-pressure-own":                  {api.CauseDisruption, "TerminationByKubelet"},
	"memory-pressure-own-peer-first":       {api.CauseDisruption, "TerminationByKubelet"},
	"memory-pressure-neighbour":            {api.CauseDisruption, "TerminationByKubelet"},
	"memory-pressure-neighbour-peer-first": {api.CauseDisruption, "TerminationByKubelet"},
	"kubelet-preemption":                   {api.CauseDisruption, "TerminationByKubelet"},
	"kubelet-preemption-peer-first":        {api.CauseDisruption, "TerminationByKubelet"},
	"kubelet-preemption-exit-0":            {api.CauseDisruption, "TerminationByKubelet"},
	"kubelet-preemption-exit-0-peer-first": {api.CauseDisruption, "TerminationByKubelet"},
	"scheduler-preemption":                 {api.CauseDisruption, "PreemptionByScheduler"},
	"scheduler-preemption-peer-first":      {api.CauseDisruption, "PreemptionByScheduler"},
	"drain":                                {api.CauseDisruption, "EvictionByEvictionAPI"},
	"drain-peer-first":                     {api.CauseDisruption, "EvictionByEvictionAPI"},
	"taint":                                {api.CauseDisruption, "DeletionByTaintManager"},
	"taint-peer-first":                     {api.CauseDisruption, "DeletionByTaintManager"},
	"deletion":                             {api.CauseDisruption, "Deleted"},
	"deletion-peer-first":                  {api.CauseDisruption, "Deleted"},
	"forced-deletion":                      {api.CauseDisruption, "Deleted"},
	"forced-deletion-peer-first":           {api.CauseDisruption, "Deleted"},
	"power-cut":                            {api.CauseNode, "NodeNotReady"},
	"power-cut-peer-first":                 {api.CauseNode, "NodeNotReady"},
	"reboot":                               {api.CauseNode, "Unknown"},
	"reboot-peer-first":                    {api.CauseNode, "Unknown"},
	"reboot-and-rejection":                 {api.CauseDisruption, "RejectedByKubelet"},
	"reboot-and-rejection-peer-first":      {api.CauseDisruption, "RejectedByKubelet"},
}
