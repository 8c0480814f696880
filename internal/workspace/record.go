// Package workspace decides what becomes of a job's claims: whether the job may start on one, what is
// recorded on it, and whether it goes with the job. It does no I/O.
package workspace

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trainyard-dev/trainyard/internal/queue"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const (
	// recordPrefix starts the key of each record among a claim's annotations.
	recordPrefix = "workspace.trainyard.dev/"
	// ImageAnnotation, on a workspace's claim, names Trainyard's image, so that `trainyard cp` can read the claim after its job is gone.
	ImageAnnotation = "trainyard.dev/agent-image"
	// maxRecords keeps a claim that many jobs share well within Kubernetes' 256 KiB of annotations.
	maxRecords = 200
)

// record is what a claim remembers of the latest job of one name that started in one of its folders. It is kept
// on the claim, because it has to outlive the job and its status. Every later release has to read its JSON.
type record struct {
	Job     string    `json:"job"`
	UID     types.UID `json:"uid"`
	SubPath string    `json:"subPath,omitempty"`
	// ManagerJob is alike for the copies that MultiKueue makes of one job, each of which has a UID of its own.
	ManagerJob string `json:"managerJob,omitempty"`
	// Serial orders a claim's records by when their jobs last started.
	Serial int64 `json:"serial,omitempty"`
	// Program and Sources are the plan's digests.
	Program   string `json:"program"`
	Sources   string `json:"sources,omitempty"`
	Succeeded bool   `json:"succeeded,omitempty"`
	// Archive is the name that the output from before this job has, or is yet to get.
	Archive string `json:"archive,omitempty"`
	// Archives counts the jobs that had set the folder's output aside when this one last started.
	Archives int `json:"archives,omitempty"`
	// Reused names another job whose output this one sees, though nobody asked for that.
	Reused string `json:"reused,omitempty"`
	// Request is a digest of the claim's spec as the job asked for it, before admission filled in defaults.
	Request string `json:"request,omitempty"`
}

func recordKey(job, subPath string) string { return recordPrefix + plan.Digest([]string{job, subPath}) }

func newRecord(p *plan.Plan, want plan.Claim) *record {
	return &record{
		Job: p.Job.Name, UID: p.Job.UID, ManagerJob: queue.ManagerJobOf(p.Job),
		SubPath: want.SubPath, Program: p.ProgramDigest(), Sources: p.SourcesDigest(),
	}
}

// computesAs reports whether two jobs run the same program on the same downloads.
func (r *record) computesAs(other *record) bool {
	return r.Program == other.Program && r.Sources == other.Sources
}

// recordOf returns the record of a job's name in a folder, or nil. One that can't be read matches no program.
func recordOf(claim *corev1.PersistentVolumeClaim, job, subPath string) *record {
	text, found := claim.Annotations[recordKey(job, subPath)]
	if !found {
		return nil
	}
	parsed := &record{}
	if json.Unmarshal([]byte(text), parsed) != nil || parsed.Job != job || parsed.SubPath != subPath {
		return &record{Job: job, SubPath: subPath}
	}
	return parsed
}

// records returns a claim's readable records, oldest first.
func records(claim *corev1.PersistentVolumeClaim) []*record {
	var all []*record
	for key, text := range claim.Annotations {
		parsed := &record{}
		if strings.HasPrefix(key, recordPrefix) && json.Unmarshal([]byte(text), parsed) == nil && key == recordKey(parsed.Job, parsed.SubPath) {
			all = append(all, parsed)
		}
	}
	slices.SortFunc(all, func(a, b *record) int { return cmp.Or(cmp.Compare(a.Serial, b.Serial), cmp.Compare(a.UID, b.UID)) })
	return all
}

// FolderOf returns the folder of a claim in which a job of this name last started, if any did.
func FolderOf(claim *corev1.PersistentVolumeClaim, job string) (subPath string, found bool) {
	for _, r := range slices.Backward(records(claim)) {
		if r.Job == job {
			return r.SubPath, true
		}
	}
	return "", false
}

// successors returns the records of the jobs that started in a folder after this one, oldest first. With a nil
// record it returns all of the folder's.
func successors(claim *corev1.PersistentVolumeClaim, subPath string, after *record) []*record {
	return slices.DeleteFunc(records(claim), func(r *record) bool { return r.SubPath != subPath || after != nil && r.Serial <= after.Serial })
}

// store writes a record into a claim's annotations, and drops the oldest ones that no longer fit.
func (r *record) store(claim *corev1.PersistentVolumeClaim) {
	// Strings and numbers always encode.
	text, _ := json.Marshal(r)
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, recordKey(r.Job, r.SubPath), string(text))
	all := records(claim)
	for _, old := range all[:max(len(all)-maxRecords, 0)] {
		delete(claim.Annotations, recordKey(old.Job, old.SubPath))
	}
}
