// Package failurelog is the format in which the end of a failed pod's log is kept: a ConfigMap for each failure in a job's
// status, which the job owns. Whoever may read a namespace's logs may usually read its ConfigMaps too.
package failurelog

import (
	"bytes"
	"compress/gzip"
	"io"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/pkg/plan"
)

const key = "log.gz"

// Name is that of a failure's ConfigMap. It leaves out the job's UID, which a restore from a backup changes.
func Name(job *api.TrainJob, failure api.Failure) string {
	return job.Name + "-log-" + plan.Digest([]any{failure.Pod, failure.Time.Unix()})[:10]
}

// New returns a failure's ConfigMap, with no owner yet.
func New(job *api.TrainJob, failure api.Failure, log []byte) *corev1.ConfigMap {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	// A write to memory can't fail.
	_, _ = writer.Write(log)
	_ = writer.Close()
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: Name(job, failure), Labels: map[string]string{api.JobNameLabel: job.Name}},
		Immutable:  new(true),
		BinaryData: map[string][]byte{key: packed.Bytes()},
	}
}

// Read returns the log in a ConfigMap.
func Read(stored *corev1.ConfigMap) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[key]))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(reader, protocol.MaxLogBytes))
}
