package storage

import (
	"log"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/samber/lo"
)

// A line a file would drown the log of a large dataset.
const progressEvery = 10 * time.Second

type progress struct {
	log        *log.Logger
	now        func() time.Time
	start      time.Time
	totalFiles int
	totalSize  string

	mu           sync.Mutex
	reported     time.Time
	bytes        int64
	keptFiles    int
	fetchedFiles int
}

func startProgress(logger *log.Logger, now func() time.Time, files []file) *progress {
	total := lo.SumBy(files, func(f file) int64 { return f.size })
	p := &progress{log: logger, now: now, start: now(), reported: now(), totalFiles: len(files), totalSize: byteSize(total)}
	logger.Printf("files to download: %d, %s", p.totalFiles, p.totalSize)
	return p
}

// advance counts bytes of a file that is being fetched. They are negative if it starts over.
func (p *progress) advance(bytes int64) {
	if bytes != 0 {
		p.update(func() { p.bytes += bytes })
	}
}

func (p *progress) fetched() { p.update(func() { p.fetchedFiles++ }) }

func (p *progress) kept(bytes int64) {
	p.update(func() { p.bytes, p.keptFiles = p.bytes+bytes, p.keptFiles+1 })
}

func (p *progress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if now := p.now(); now.Sub(p.reported) >= progressEvery {
		p.reported = now
		p.log.Printf("%s of %s, %d of %d files", byteSize(p.bytes), p.totalSize, p.keptFiles+p.fetchedFiles, p.totalFiles)
	}
}

func (p *progress) finish(dir string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.Printf("done in %s: %s in %s; files fetched: %d, already there: %d",
		p.now().Sub(p.start).Round(100*time.Millisecond), byteSize(p.bytes), dir, p.fetchedFiles, p.keptFiles)
}

func byteSize(bytes int64) string {
	if bytes < 0 {
		return "an unknown size"
	}
	return humanize.IBytes(uint64(bytes))
}
