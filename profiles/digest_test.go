package profiles

import (
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var roots = Roots{Workspace: absolute("/home/me/work"), Home: absolute("/home/me")}

func absolute(path string) string {
	path, _ = filepath.Abs(path)
	return path
}

type fataler interface{ Fatal(...any) }

func digest(t fataler, p Policy) string {
	d, err := p.Digest(roots)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// Each row holds spellings of one thing, and no two rows mean the same.
var (
	ruleSpellings = []list{
		{"a.test:443", "A.Test.:443", " a.test:443, "}, {"*.a.test", "*.A.test."}, {"bücher.test", "xn--bcher-kva.test"},
		{"[2001:db8::1]:22", "[2001:DB8::1]:22"}, {"GET https://a.test/x/*", "get https://A.test:443/%78/*"}, {"@npm", "@NPM"}, {"@github"},
	}
	pathSpellings = []list{
		{"a", "./a/", "b/../a", "../work/a", "~/work/a", absolute("/home/me/work/a")}, {".", "~/work/"},
		{"~/a", absolute("/home/me/a/")}, {absolute("/opt/a")}, {"../../b", "./../../b/"},
	}
	secretSpellings = []list{{"T@a.test", "T@A.test:443"}, {"T@@npm", "T@npm"}, {"U@a.test"}}
	envSpellings    = []list{{"A"}, {"B=1"}, {"C="}}
)

func TestDigestDependsOnMeaningAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var a, b Policy
		same := true
		for key, table := range []struct {
			a, b *[]string
			rows []list
		}{
			{&a.Allow, &b.Allow, ruleSpellings}, {&a.Deny, &b.Deny, ruleSpellings}, {&a.Secrets, &b.Secrets, secretSpellings},
			{&a.Write, &b.Write, pathSpellings}, {&a.Sockets, &b.Sockets, pathSpellings}, {&a.Env, &b.Env, envSpellings},
		} {
			rows := rapid.SliceOfN(rapid.IntRange(0, len(table.rows)-1), 0, 5).Draw(t, "rows")
			others := rapid.Permutation(slices.Concat(rows, rows[:len(rows)/2])).Draw(t, "order")
			if rapid.IntRange(0, 11).Draw(t, "change") == key {
				others = append(others, rapid.IntRange(0, len(table.rows)-1).Draw(t, "extra"))
			}
			same = same && slices.Equal(sortedSet(rows), sortedSet(others))
			spell := func(rows []int) (entries list) {
				for _, row := range rows {
					entries = append(entries, rapid.SampledFrom(table.rows[row]).Draw(t, "spelling"))
				}
				return entries
			}
			*table.a, *table.b = spell(rows), spell(others)
		}
		if (digest(t, a) == digest(t, b)) != same {
			t.Fatalf("same meaning: %v\n%+v\n%+v", same, a, b)
		}
	})
}

func TestDigestKnowsWhatPortsAndConflictsMean(t *testing.T) {
	for _, test := range []struct {
		a, b Policy
		same bool
	}{
		{Policy{Allow: list{"a.test"}}, Policy{Allow: list{"a.test:443"}}, true},
		{Policy{Deny: list{"a.test"}}, Policy{Deny: list{"a.test:443"}}, false},
		{Policy{Deny: list{"a.test"}}, Policy{Deny: list{"a.test:*"}}, true},
		{Policy{Read: list{"a"}, Write: list{"a"}, Hide: list{"./a"}}, Policy{Hide: list{"a"}}, true},
		{Policy{Env: list{"A=1\nenv B=2"}}, Policy{Env: list{"A=1", "B=2"}}, false},
	} {
		if (digest(t, test.a) == digest(t, test.b)) != test.same {
			t.Errorf("%+v and %+v: same digest: %v", test.a, test.b, !test.same)
		}
	}
}

// Users pin digests in CI, so a change to the encoding breaks their builds.
func TestDigestIsTheSameEverywhere(t *testing.T) {
	p := Policy{Allow: list{"@npm", "a.test"}, Read: list{"../shared", "~/data", "~/../all"}, Write: list{".git"}, Memory: 1 << 30, CPUs: 1.5}
	for _, r := range []Roots{roots, {Workspace: absolute("/builds/1"), Home: absolute("/root")}} {
		if got, err := p.Digest(r); got != "ab5bb6d36e373066abef3f75fd17a70b9a470e74a8fef1a328c3c00663508dd1" {
			t.Errorf("%v: got %s, %v", r, got, err)
		}
	}
}
