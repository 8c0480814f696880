package benchmark

import (
	"errors"
	"flag"
	"regexp"
)

// Flags are those of "make bench", which gives the same to each of its programs.
type Flags struct {
	Runs, Shrink int
	Only         *regexp.Regexp
	NoPeer       bool
	Pprof        string
}

// NewFlags registers the flags, for Main to parse.
func NewFlags() *Flags {
	f := &Flags{Only: regexp.MustCompile("")}
	flag.IntVar(&f.Runs, "runs", 3, "runs of each work, of which the median is printed")
	flag.TextVar(f.Only, "only", f.Only, "regular expression that chooses the works by title")
	flag.IntVar(&f.Shrink, "shrink", 1, "divide every count by this, to try the benchmark out")
	flag.BoolVar(&f.NoPeer, "no-peer", false, "measure Trainyard alone")
	flag.StringVar(&f.Pprof, "pprof", "0", "address on which Trainyard's controller serves profiles, such as 127.0.0.1:6060")
	return f
}

// Check returns an error for values that no benchmark can run with.
func (f *Flags) Check() error {
	if min(f.Runs, f.Shrink) < 1 {
		return errors.New("-runs and -shrink must be at least 1")
	}
	return nil
}

// Scaled applies -shrink to a count.
func (f *Flags) Scaled(count int) int { return max(count/f.Shrink, 1) }
