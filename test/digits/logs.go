package digits

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	jobset "sigs.k8s.io/jobset/api/jobset/v1alpha2"
)

// Kind is what a line of the log reports.
type Kind int

// The kinds of line that the script prints.
const (
	// Began is a worker's first line. Its Step is that of the checkpoint, or 0.
	Began Kind = iota
	// Stepped follows a step that every worker has finished, and its checkpoint if it has one.
	Stepped
	// Tested is a worker's last line.
	Tested
)

// Line is a line that a worker printed.
type Line struct {
	Kind Kind
	// Time is when the container runtime received it.
	Time      time.Time
	Pod, Node string
	// Index is the pod's.
	Index int

	Step, WorldSize, PID int
	Accuracy             float64
}

func (l *Line) parse(text string) bool {
	scans := func(format string, values ...any) bool {
		_, err := fmt.Sscanf(text, format, values...)
		return err == nil
	}
	switch {
	case scans("%s step=%d rank=%d world_size=%d pid=%d", new(string), &l.Step, new(int), &l.WorldSize, &l.PID):
		l.Kind = Began
	case scans("step=%d world_size=%d", &l.Step, &l.WorldSize):
		l.Kind = Stepped
	case scans("test_accuracy=%f", &l.Accuracy):
		l.Kind = Tested
	default:
		return false
	}
	return true
}

// Lines returns all workers' lines of one kind so far, in the order of time.
func (t *Training) Lines(kind Kind) []Line {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	lines := slices.DeleteFunc(slices.Clone(t.lines), func(line Line) bool { return line.Kind != kind })
	slices.SortStableFunc(lines, func(a, b Line) int { return a.Time.Compare(b.Time) })
	return lines
}

// StepsSince returns the steps of the workers that began after a moment. Those of older workers may
// still be printed just after a fault, and are no sign of recovery.
func (t *Training) StepsSince(moment time.Time) []Line {
	began := t.Lines(Began)
	first := slices.IndexFunc(began, func(line Line) bool { return line.Time.After(moment) })
	return slices.DeleteFunc(t.Lines(Stepped), func(line Line) bool { return first < 0 || line.Time.Before(began[first].Time) })
}

// watchPods reads the log of every container that starts, since a restart takes it away.
func (t *Training) watchPods(ctx context.Context) {
	read := sets.New[string]()
	see := func(object any) {
		pod := object.(*corev1.Pod)
		t.note(time.Now(), pod.Name, describe(pod))
		for _, container := range pod.Status.ContainerStatuses {
			if container.State.Waiting == nil && container.ContainerID != "" && !read.Has(container.ContainerID) {
				read.Insert(container.ContainerID)
				t.readers.Go(func() { t.readLog(ctx, pod) })
			}
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(t.clientset.CoreV1().RESTClient(), "pods", t.namespace,
			func(options *metav1.ListOptions) { options.LabelSelector = jobset.JobSetNameKey + "=" + Name }),
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    see,
			UpdateFunc: func(_, object any) { see(object) },
			DeleteFunc: func(object any) {
				if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
					t.note(time.Now(), name.Name, "is gone")
				}
			},
		},
	})
	informer.RunWithContext(ctx)
}

func describe(pod *corev1.Pod) string {
	text := fmt.Sprintf("is %s on node %q", pod.Status.Phase, pod.Spec.NodeName)
	for _, container := range pod.Status.ContainerStatuses {
		if ended := container.State.Terminated; ended != nil {
			text += fmt.Sprintf(", exited with %d", ended.ExitCode)
		}
	}
	if pod.DeletionTimestamp != nil {
		text += ", terminating"
	}
	return text
}

func (t *Training) readLog(ctx context.Context, pod *corev1.Pod) {
	stream, err := t.clientset.CoreV1().Pods(t.namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Follow: true, Timestamps: true}).Stream(ctx)
	if err != nil {
		t.note(time.Now(), pod.Name, "has no log: "+err.Error())
		return
	}
	defer stream.Close()
	index, _ := strconv.Atoi(pod.Annotations[batchv1.JobCompletionIndexAnnotation])
	for scanner := bufio.NewScanner(stream); scanner.Scan(); {
		stamp, text, _ := strings.Cut(scanner.Text(), " ")
		line := Line{Pod: pod.Name, Node: pod.Spec.NodeName, Index: index}
		if line.Time, err = time.Parse(time.RFC3339Nano, stamp); err != nil {
			continue
		}
		t.note(line.Time, pod.Name, "| "+text)
		if line.parse(text) {
			t.mutex.Lock()
			t.lines = append(t.lines, line)
			t.mutex.Unlock()
		}
	}
}

func (t *Training) note(when time.Time, pod, text string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	fmt.Fprintln(t.trace, when.UTC().Format("15:04:05.000"), pod, text)
}
