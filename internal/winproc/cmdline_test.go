package winproc

import (
	"testing"
	"unicode/utf16"
)

func TestEnvironmentBlock(t *testing.T) {
	block, err := environmentBlock([]string{"b=1", "Path=old", "=C:=C:\\x", "", "A_B=😀", "AB=", "PATH=a=b"})
	if want := "=C:=C:\\x\x00AB=\x00A_B=😀\x00b=1\x00PATH=a=b\x00\x00"; err != nil || string(utf16.Decode(block)) != want {
		t.Errorf("got %q, %v; want %q", string(utf16.Decode(block)), err, want)
	}
	if block, _ := environmentBlock(nil); len(block) != 2 {
		t.Errorf("an empty block is %v, want two NULs", block)
	}
	if _, err := environmentBlock([]string{"A=1\x00B=2"}); err == nil {
		t.Error("a NUL let one variable become two")
	}
}

func TestBatchLine(t *testing.T) {
	if !isBatch(`C:\npm.CMD. `) || !isBatch(`a.bat`) || isBatch(`cmd.exe`) {
		t.Error("batch files are not told from programs")
	}
	got, err := batchLine(`C:\Program Files\npm.cmd`, []string{"ci", "", "a&b", `c d\`, `e\`})
	if want := `"C:\Program Files\npm.cmd" ci "" "a&b" "c d\\" e\`; err != nil || got != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for _, arg := range []string{`"&x`, "%PATH%", "a\nb"} {
		if line, err := batchLine("a.cmd", []string{arg}); err == nil {
			t.Errorf("%q became %s", arg, line)
		}
	}
}
