//go:build unix

package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func BenchmarkScanAndSweep(b *testing.B) {
	for _, files := range []int{100, 10_000, 100_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			f := newFixture(b, `repo .`)
			for i := range files {
				dir := filepath.Join(f.Root, fmt.Sprint(i/1000), fmt.Sprint(i/10))
				if i%10 == 0 {
					f.must(os.MkdirAll(dir, 0o755))
				}
				f.must(os.WriteFile(filepath.Join(dir, fmt.Sprintf("file%d.go", i)), nil, 0o644))
			}
			f.State = b.TempDir()
			for b.Loop() {
				survey, err := Scan(f.Options)
				f.must(err)
				_, err = Sweep(survey.Baseline)
				f.must(err)
			}
		})
	}
}
