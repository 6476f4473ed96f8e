package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/e2e/lab"
)

type settings struct {
	runs           int
	quick, verbose bool
}

// A row is one piece of work and what sbx has to reach at it.
type row struct {
	name, work string
	engine     string // empty for any
	unit       unit
	runs       int
	long       bool // too long for a warm-up
	// contenders sets the work up. The first that it returns is sbx.
	contenders func(*bench) []contender
	targets    []target
	// nativeBounds says that other engines get only the ratios.
	nativeBounds bool
}

type contender struct {
	name   string
	sample func() float64
}

type unit string

const (
	milliseconds unit = "ms"
	megabytes    unit = "MB"
	throughput   unit = "MiB/s"
	rate         unit = "/s"
)

// A target bounds sbx by factor × the named contender + plus: from below if
// more is better, and otherwise from above. With no name, plus is the bound.
// With no bound, only the ratio is shown.
type target struct {
	name         string
	factor, plus float64
}

func (r row) measure(l *lab.Lab, s settings, engine string) (cells string, err error) {
	login, err := l.NewLogin(engine, lab.UID)
	if err != nil {
		return "", err
	}
	b := &bench{Login: login, settings: s, engine: engine}
	defer func() {
		if caught := recover(); caught != nil {
			f, ok := caught.(failure)
			if !ok {
				panic(caught)
			}
			err = f.error
		}
		for _, undo := range slices.Backward(b.undo) {
			undo()
		}
		err = errors.Join(err, login.Close())
	}()

	contenders := r.contenders(b)
	samples := make([][]float64, len(contenders))
	first, runs := -1, cmp.Or(s.runs, r.runs)
	if s.quick {
		runs = 1
	}
	if s.quick || r.long {
		first = 0
	}
	// Contenders take turns, in rotating order, so that drift falls on all alike.
	for round := first; round < runs; round++ {
		for turn := range contenders {
			i := (turn + round + 1) % len(contenders)
			value := contenders[i].sample()
			// What sbx leaves to its janitor must not slow the next contender.
			must(login.AwaitClean(5 * time.Minute))
			if s.verbose {
				log.Printf("%s, round %d, %s: %s", r.name, round, contenders[i].name, r.unit.format(value))
			}
			if round >= 0 {
				samples[i] = append(samples[i], value)
			}
		}
	}
	medians := map[string]float64{}
	var others []string
	for i, c := range contenders {
		medians[c.name] = median(samples[i])
		others = append(others, c.name+" "+r.unit.format(medians[c.name]))
	}
	own := medians[contenders[0].name]
	if s.quick || r.nativeBounds && engine != lab.Native {
		r.targets = slices.Clone(r.targets)
		for i, t := range r.targets {
			r.targets[i] = target{name: t.name}
		}
	}
	return r.unit.format(own) + " | " + strings.Join(others[1:], "; ") + " | " + r.judge(own, medians), nil
}

// judge returns the cells for ratio, target and result.
func (r row) judge(own float64, medians map[string]float64) string {
	var ratios, bounds []string
	result := ""
	for _, t := range r.targets {
		base, measured := medians[t.name]
		if measured {
			ratios = append(ratios, fmt.Sprintf("%.2f × %s", own/base, t.name))
		}
		if (!measured && t.name != "") || t.factor+t.plus == 0 {
			continue // Peers run beside the native engine only.
		}
		var terms []string
		if t.factor != 0 {
			terms = append(terms, fmt.Sprintf("%g × %s", t.factor, t.name))
		}
		if t.plus != 0 {
			terms = append(terms, fmt.Sprintf("%g %s", t.plus, r.unit))
		}
		bound := t.factor*base + t.plus
		sign, met := "≤ ", own <= bound
		if r.unit == throughput || r.unit == rate {
			sign, met = "≥ ", own >= bound
		}
		bounds = append(bounds, sign+strings.Join(terms, " + "))
		if result = cmp.Or(result, "met"); !met {
			result = "MISSED"
		}
	}
	return strings.Join(ratios, ", ") + " | " + strings.Join(bounds, ", ") + " | " + result
}

func (u unit) format(value float64) string {
	if value < 100 {
		return fmt.Sprintf("%.1f %s", value, u)
	}
	return fmt.Sprintf("%.0f %s", value, u)
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
}
