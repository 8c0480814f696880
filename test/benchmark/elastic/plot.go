//go:build benchmark

package main

import (
	"bytes"
	"fmt"
	"time"
)

// The plot's layout, in pixels.
const (
	panelWidth, panelHeight = 380, 170
	margin                  = 50
)

// draw plots each run as a stack of running pods, an experiment to a row.
func draw(results []*result) []byte {
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`+"\n",
		2*(panelWidth+margin)+margin, len(results)/2*(panelHeight+2*margin))
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for i, r := range results {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">`+"\n", margin+i%2*(panelWidth+margin), margin+i/2*(panelHeight+2*margin))
		r.drawPanel(&svg, max(r.length(), results[i^1].length()))
		svg.WriteString("</g>\n")
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func (r *result) drawPanel(svg *bytes.Buffer, length time.Duration) {
	capacity := nodes * nodeCPUs
	x := func(at time.Duration) float64 { return panelWidth * at.Seconds() / length.Seconds() }
	y := func(pods int) float64 { return panelHeight * (1 - float64(pods)/float64(capacity)) }
	// Each layer reaches down to the axis, and is covered by those below it.
	for layer := r.jobs; layer >= 0; layer-- {
		colour := "#bbb"
		if layer > 0 {
			colour = fmt.Sprintf("hsl(%d,55%%,58%%)", (70+137*layer)%360)
		}
		fmt.Fprintf(svg, `<path fill="%s" d="M0 %d`, colour, panelHeight)
		height := 0
		for _, s := range r.samples {
			if pods := s.below(layer); pods != height {
				fmt.Fprintf(svg, "H%.1fV%.1f", x(s.at), y(pods))
				height = pods
			}
		}
		fmt.Fprintf(svg, `H%.1fV%dZ"/>`+"\n", x(r.length()), panelHeight)
	}
	fmt.Fprintf(svg, `<rect width="%d" height="%d" fill="none" stroke="#444"/>`+"\n", panelWidth, panelHeight)
	fmt.Fprintf(svg, `<text y="-10" font-weight="bold">%s: running pods</text>`+"\n", r.title())
	for _, pods := range []int{0, capacity / 2, capacity} {
		fmt.Fprintf(svg, `<text x="-6" y="%.0f" text-anchor="end">%d</text>`+"\n", y(pods)+4, pods)
	}
	for at := time.Duration(0); at <= length; at += 20 * time.Second {
		fmt.Fprintf(svg, `<text x="%.0f" y="%d" text-anchor="middle">%.0f s</text>`+"\n", x(at), panelHeight+16, at.Seconds())
	}
}
