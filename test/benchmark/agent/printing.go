//go:build benchmark

package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
	"github.com/trainyard-dev/trainyard/test/benchmark"
)

const (
	// A line is its number and the padding, which make lineBytes with the newline.
	lineBytes, digits = 100, 9
	lastLine          = "took "
	// printLines takes the number of lines, the size of its buffer and the padding. It first lets the pod's start pass.
	printLines = `
import sys, time
count, padding = int(sys.argv[1]), sys.argv[3].encode()
out = open(1, "wb", buffering=int(sys.argv[2]), closefd=False)
time.sleep(1.5)
began = time.monotonic()
for number in range(count):
    out.write(b"%09d%s\n" % (number, padding))
out.flush()
print("` + lastLine + `%f" % (time.monotonic() - began), flush=True)`
)

var padding = strings.Repeat("x", lineBytes-digits-1)

// printout is one run of the program.
type printout struct {
	seconds float64
	// wrong counts the places at which the log differs from what was printed.
	wrong int
	// resident and peak are the agent's afterwards, in MiB.
	resident, peak float64
}

func printing(ctx context.Context, s *stage) (rows []row, err error) {
	lines := flags.Scaled(100e6 / lineBytes)
	var resident, peak float64
	wrong := map[api.AgentPolicy]int{}
	for _, way := range []struct {
		name   string
		buffer int
	}{{"line by line", 0}, {"in blocks of 1 MiB", mebibyte}} {
		with, without, err := alternate(flags.Runs, func(agent api.AgentPolicy) (float64, error) {
			p, err := printOnce(ctx, s, agent, lines, way.buffer)
			resident, peak = max(resident, p.resident), max(peak, p.peak)
			wrong[agent] += p.wrong
			return p.seconds, err
		})
		if err != nil {
			return rows, err
		}
		log.Printf("Seconds %s, with the agent: %.2f; without: %.2f", way.name, with, without)
		rows = append(rows,
			figure(fmt.Sprintf("%g MB %s, without the agent, median of %d", float64(lines*lineBytes)/1e6, way.name, flags.Runs), benchmark.Median(without), " s"),
			figure("with it", benchmark.Median(with), " s"),
			atMost("slower by", 100*(benchmark.Median(with)/benchmark.Median(without)-1), 10, "%"))
	}
	return append(rows,
		row{name: "gaps, changes and reorderings in all runs, without the agent", value: fmt.Sprint(wrong[api.AgentDisabled])},
		none("with it", wrong[api.AgentEnabled]),
		under("the agent's resident size afterwards, largest of all runs", resident, residentLimit, " MiB"),
		figure("its peak", peak, " MiB")), nil
}

// printOnce gives the job a workspace, so that the agent also keeps the output there.
func printOnce(ctx context.Context, s *stage, agent api.AgentPolicy, lines, buffer int) (p printout, err error) {
	args := []string{fmt.Sprint(lines), fmt.Sprint(buffer), padding}
	err = s.with(ctx, program{agent: agent, workspace: true, script: printLines, args: args}, func(r running) error {
		if err := r.log.await(ctx, lastLine); err != nil {
			return err
		}
		if agent == api.AgentEnabled {
			process, err := r.agentProcess()
			if err != nil {
				return err
			}
			status, err := process.NewStatus()
			if err != nil {
				return err
			}
			p.resident, p.peak = float64(status.VmRSS)/mebibyte, float64(status.VmHWM)/mebibyte
		}
		return p.read(r.log, lines)
	})
	return p, err
}

// read checks every line of the log, and takes the program's own time from the last.
func (p *printout) read(from *containerLog, lines int) error {
	var next int
	var expected []byte
	var last string
	err := from.lines(func(_ time.Time, line []byte) {
		if bytes.HasPrefix(line, []byte(lastLine)) {
			last = string(line)
			return
		}
		if expected = fmt.Appendf(expected[:0], "%0*d%s", digits, next, padding); !bytes.Equal(line, expected) {
			p.wrong++
			// Going on from this line's number makes a gap count once.
			_, _ = fmt.Sscanf(string(line), "%d", &next)
		}
		next++
	})
	if err != nil {
		return err
	}
	if next != lines {
		p.wrong++
	}
	_, err = fmt.Sscanf(last, lastLine+"%f", &p.seconds)
	return err
}
