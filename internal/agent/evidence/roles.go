package evidence

// TrainsOrLaunches reports whether a process is a Python that runs, and is not just the helper of another.
func (t *Tracker) TrainsOrLaunches(pid int) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	p := t.processes[pid]
	return p != nil && p.isPython && p.ended.IsZero() && (p.isWorker || p.isMember || p.isLauncher || p.ancestor == nil || !p.ancestor.isPython)
}
