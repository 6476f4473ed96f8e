package main

import "testing"

func TestJudge(t *testing.T) {
	medians := map[string]float64{"codex": 50, "direct": 200}
	for _, test := range []struct {
		unit    unit
		own     float64
		targets []target
		want    string
	}{
		{milliseconds, 20, []target{{"codex", 0.4, 0}}, "0.40 × codex | ≤ 0.4 × codex | met"},
		{milliseconds, 56, []target{{"codex", 1, 5}}, "1.12 × codex | ≤ 1 × codex + 5 ms | MISSED"},
		{throughput, 120, []target{{"direct", 0.75, 0}, {"codex", 2, 0}}, "0.60 × direct, 2.40 × codex | ≥ 0.75 × direct, ≥ 2 × codex | MISSED"},
		{megabytes, 149, []target{{"", 0, 150}}, " | ≤ 150 MB | met"},
		{rate, 100, []target{{"direct", 0, 0}, {"srt", 1, 0}}, "0.50 × direct |  | "},
	} {
		if got := (row{unit: test.unit, targets: test.targets}).judge(test.own, medians); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestMedian(t *testing.T) {
	if odd, even := median([]float64{9, 1, 2}), median([]float64{9, 1, 2, 4}); odd != 2 || even != 3 {
		t.Errorf("medians %v and %v", odd, even)
	}
}
