package workspace

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var configSamples = []string{
	"\ufeff[Core]\r\n\tFileMode = true ; note\r\nbare\r\n",
	"[a \"B \\\"c\\\\\\d\"] x=1 # note\n[a.B]y = \" q#;\" r  s \\\n t\\n\\t\\b\n",
	"[a]x=\n[a]\ny=\"\" z\n;[b]\n#\\\nz=1\\",
	"[a]\nx = 1\r[b]y=2\n",
	"[a]\nx=\"open\n", "[a]\n1x=1", "[a\n]", "[a \"b\" ]", "[a]\nx=\\q", "[a]\nx #",
}

func TestParseConfigAgreesWithGit(t *testing.T) {
	for _, text := range configSamples {
		git := exec.Command("git", "config", "--file", "-", "--list", "--null")
		git.Stdin = strings.NewReader(text)
		want, gitErr := git.Output()
		settings, err := parseConfig(text)
		got := ""
		for _, s := range settings {
			got += strings.TrimSuffix(s.section+"."+s.subsection, ".") + "." + s.name
			if !s.bare {
				got += "\n" + s.value
			}
			got += "\x00"
		}
		// Older versions of git turn a blank inside a value into a space.
		blanks := strings.NewReplacer("\r", " ")
		if (err == nil) != (gitErr == nil) || err == nil && blanks.Replace(got) != blanks.Replace(string(want)) {
			t.Errorf("%q: got %q, %v; git says %q, %v", text, got, err, want, gitErr)
		}
	}
}

func FuzzConfig(f *testing.F) {
	for _, text := range configSamples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, err := parseConfig(text)
		if err != nil {
			return
		}
		// What the sweep writes must mean what it checked.
		if again, err := parseConfig(formatConfig(settings)); err != nil || !slices.Equal(again, settings) {
			t.Errorf("%+v came back as %+v, %v", settings, again, err)
		}
	})
}

func FuzzIndex(f *testing.F) {
	fixed := strings.Repeat("\x00", 60) + "\x00\x01"
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01" + fixed + "a\x00link\x00\x00\x00\x00"))
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x02" + fixed + "\x00a\x00" + fixed + "\x01b\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		room := len(data)
		_, _ = parseIndex(bytes.NewReader(data), 20, func(e indexEntry) {
			if room -= len(fixed); room < 0 || len(e.hash) != 20 || bytes.IndexByte(e.name, 0) >= 0 {
				t.Fatalf("impossible entry %+v", e)
			}
		})
	})
}

func TestRedactConfig(t *testing.T) {
	const same = "unchanged"
	for text, want := range map[string]string{
		"[remote \"o\"]\nurl=ssh://git@h.test/a\npushurl=git@h.test:a\n[user]\nemail=a@h.test": same,
		"[remote \"o\"]\nurl=https://u:p@ss@h.test/a@b":                                        "[remote \"o\"]\n\turl = https://h.test/a@b\n",
		"[remote \"o\"]\nurl=https://token@h.test/a":                                           "[remote \"o\"]\n\turl = https://h.test/a\n",
		"[http \"https://h.test/\"]\nextraHeader=AUTHORIZATION: basic x\n[core]\nbare":         "[core]\n\tbare\n",
		"[url \"https://x:token@h.test/\"]\ninsteadOf=https://h.test/":                         "",
		"[credential \"https://h.test\"]\nhelper=!echo password=x\n[github]\ntoken=x":          "",
		"[http]\nproxy=u:p@h.test:3128":                                                        "[http]\n\tproxy = h.test:3128\n",
		"[core]\nbare\n# url = https://token@h.test":                                           "[core]\n\tbare\n",
	} {
		settings, err := parseConfig(text)
		got, changed := redactConfig(configFile{text: text, settings: settings})
		if !changed {
			got = same
		}
		if err != nil || got != want {
			t.Errorf("%q: got %q, %v, want %q", text, got, err, want)
		}
	}
}

func TestRedactSettings(t *testing.T) {
	const harmless = "\ufeff; note\r\nalways-auth=true\r\n//r.test/:_authToken=${NPM_TOKEN}\n//r.test/:keyfile=/k\nregistry=https://${U}:${P}@r.test/\n"
	for text, want := range map[string]string{
		harmless: harmless,
		"\ufeff_auth=x\r\nfund=false\r\n# //r.test/:_authToken=old\n//r.test/:_password=\"x\"": "fund=false\r\n",
		"_authToken=${A}x\n_auth=${A}\r_password=x\nbaretoken\n":                               "",
		"@a:registry=https://u:p@r.test/\n":                                                    "@a:registry=https://r.test/\n",
		"[distutils]\nindex-servers =\n  pypi\n[pypi]\npassword:\n  x\n\n  y\nusername = u\n":  "[distutils]\nindex-servers =\n  pypi\n[pypi]\npassword:\n\nusername = u\n",
	} {
		if got := redactSettings(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestNamesFold(t *testing.T) {
	for name, want := range map[string]string{".GIT": ".git", ".g\u200cit": ".git", ".v\u017fcode": ".vscode", "HEAD": "head", "\u200c.git": ".git"} {
		if got := fold(name); got != want || !mayMatter([]byte(name)) {
			t.Errorf("%q folds to %q, want %q, or is overlooked", name, got, want)
		}
	}
}

func TestIndexCannotConfirmAGuessAtAToken(t *testing.T) {
	const setting = "fund=false"
	const text = setting + "//r.test/:_authToken=secret\n"
	for content, shown := range map[string]bool{setting: true, text[:len(text)-4]: false} {
		hash := sha256.Sum256(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))
		if got := redactTracked(text, []blob{{string(hash[:]), len(content)}}); (got == content) != shown {
			t.Errorf("with %q staged, the command reads %q", content, got)
		}
	}
}
